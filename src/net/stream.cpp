#include "net/stream.h"

#include <sys/socket.h>

#include <array>

#include "base/async_fd.h"
#include "base/units.h"

namespace airlock::net {
namespace {

constexpr size_t splice_bytes = 64 * KiB;

class SocketStream final : public Stream {
 public:
  // Set from the start, so that it also holds if the process is killed.
  SocketStream(const Executor& executor, Fd socket) : socket_(executor, std::move(socket)) {
    reset_on_close(true);
  }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    return socket_.read_some(buffer);
  }

  // Most often the socket has room, and then no turn of the loop is needed.
  Task<Result<void>> write_all(std::string_view bytes) override {
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent > 0) bytes.remove_prefix(sent);
    if (bytes.empty()) co_return ok();
    co_return co_await socket_.write_all(bytes);
  }

  Task<Result<void>> finish() override {
    reset_on_close(false);
    if (shutdown(socket_.get(), SHUT_WR) != 0) co_return fail_errno("finish sending");
    co_return ok();
  }

  void reset() override {
    reset_on_close(true);
    socket_.close();
  }

 private:
  void reset_on_close(bool wanted) {
    const linger option{.l_onoff = wanted ? 1 : 0, .l_linger = 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
  }

  AsyncFd socket_;
};

Task<Result<void>> copy(Stream& from, Stream& to) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(splice_bytes);
  for (;;) {
    CO_TRY_LET(count, co_await from.read_some({buffer.get(), splice_bytes}));
    if (count == 0) co_return co_await to.finish();
    if (!co_await to.write_all({buffer.get(), count})) break;
  }
  // What `to` said before it hung up may be still unread. The other direction finds its end.
  co_return ok();
}

Task<void> copy_or_reset(Stream& from, Stream& to) {
  if (co_await copy(from, to)) co_return;
  from.reset();
  to.reset();
}

Task<void> finish_and_drain(Stream& stream) {
  if (!co_await stream.finish()) co_return;
  std::array<char, 4 * KiB> dropped{};
  while ((co_await stream.read_some(dropped)).value_or(0) > 0) continue;
}

}  // namespace

Task<Result<std::string>> Stream::read_exactly(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    CO_TRY_LET(more, co_await read_some(std::span(bytes).subspan(filled)));
    if (more == 0) co_return fail(Code::unavailable, "the connection was closed");
    filled += more;
  }
  co_return bytes;
}

StreamPtr socket_stream(const Executor& executor, Fd socket) {
  return std::make_unique<SocketStream>(executor, std::move(socket));
}

Task<void> splice(Stream& one, Stream& other) {
  return both(copy_or_reset(one, other), copy_or_reset(other, one));
}

Task<void> close_gently(Stream& stream, Deadline deadline) {
  co_await race(finish_and_drain(stream), sleep_until(deadline));
}

}  // namespace airlock::net
