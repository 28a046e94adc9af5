#include "net/http1/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/on_exit.h"
#include "base/units.h"

namespace airlock::net::http1 {
namespace {

constexpr Duration hangup_poll = 200ms;
constexpr size_t one_record = 16 * KiB;

Failure closed() { return fail(Code::unavailable, "the connection was closed"); }

// A timer costs more than a read, so a wait with no deadline sets none.
template <class T>
Task<Result<T>> until(Deadline deadline, Task<Result<T>> task, const char* late) {
  if (deadline == Deadline::max()) return task;
  return with_deadline(std::move(task), deadline, late);
}

iovec as_iovec(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

}  // namespace

class Connection::Upgraded final : public Stream {
 public:
  Upgraded(Connection& connection, std::unique_ptr<Connection> owned)
      : connection_(connection), owned_(std::move(owned)) {}
  Upgraded(const Upgraded&) = delete;
  Upgraded& operator=(const Upgraded&) = delete;
  ~Upgraded() override {
    if (!finished_) connection_.reset();
  }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    return connection_.input_.read_some(buffer);
  }
  Task<Result<void>> write_all(std::string_view bytes) override { return connection_.send(bytes); }
  Task<Result<void>> finish() override {
    finished_ = true;
    return connection_.stop_sending();
  }
  void reset() override { connection_.reset(); }

 private:
  Connection& connection_;
  std::unique_ptr<Connection> owned_;
  bool finished_ = false;
};

StreamPtr Connection::as_stream(std::unique_ptr<Connection> owned) {
  return std::make_unique<Upgraded>(*this, std::move(owned));
}

Task<Result<StreamPtr>> Connection::second_descriptor() const {
  const auto executor = co_await this_executor;
  Fd copy(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) co_return Failure(error_from_errno(errno));
  co_return socket_stream(executor, std::move(copy));
}

Task<Result<void>> Connection::secure(TlsTrust trust, std::string host) {
  CO_TRY_LET(transport, co_await second_descriptor());
  CO_TRY_LET(secured,
             co_await connect_tls(std::move(transport), std::move(trust), std::move(host)));
  tls_ = std::move(secured.stream);
  co_return ok();
}

Task<Result<void>> Connection::secure_if_asked(TlsIdentity identity) {
  constexpr char handshake_record = 0x16;
  char first = 0;
  if (recv(socket_.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1 || first != handshake_record)
    co_return ok();
  CO_TRY_LET(transport, co_await second_descriptor());
  CO_TRY_LET(secured, co_await accept_tls(std::move(transport), std::move(identity), "http/1.1"));
  if (socket_.get() < 0) co_return closed();
  tls_ = std::move(secured.stream);
  co_return ok();
}

Task<Result<void>> Connection::wait_for_input() {
  if (has_buffered_input()) co_return ok();
  input_.release();
  if (!tls_) co_return co_await socket_.wait_readable();
  // TLS may hold input that the socket no longer shows.
  CO_TRY(co_await input_.fill());
  co_return ok();
}

bool Connection::is_quiet() const { return !polls(POLLIN); }

Task<Result<std::string_view>> Connection::read_body(BodyDecoder& decoder, Deadline deadline) {
  while (true) {
    CO_TRY_LET(piece, decoder.take(input_.unread()));
    if (!piece.empty() || decoder.done()) co_return piece;
    CO_TRY_LET(count, co_await until(deadline, input_.fill(), "the body stopped arriving"));
    if (count == 0) CO_TRY(decoder.take_end_of_input());
  }
}

Task<Result<void>> Connection::send(std::string_view first, std::string_view second,
                                    std::string_view third, Deadline deadline) {
  const auto turn = co_await sending_.lock();
  if (!can_send()) co_return closed();
  OnExit unfinished([this] { cut_short_ = true; });
  const std::array parts = {first, second, third};
  CO_TRY(co_await (tls_ ? until(deadline, send_secured(parts), "the peer stopped reading")
                        : send_plain(parts, deadline)));
  unfinished.dismiss();
  co_return ok();
}

Task<Result<void>> Connection::send_secured(std::array<std::string_view, 3> parts) {
  const size_t size = parts[0].size() + parts[1].size() + parts[2].size();
  std::string joined;
  if (size <= one_record) {
    joined.append(parts[0]).append(parts[1]).append(parts[2]);
    parts = {joined};
  }
  for (const auto part : parts) {
    if (!co_await tls_->write_all(part)) co_return closed();
  }
  co_return ok();
}

Task<Result<void>> Connection::send_plain(std::array<std::string_view, 3> parts,
                                          Deadline deadline) {
  while (!std::ranges::all_of(parts, &std::string_view::empty)) {
    std::array vectors = {as_iovec(parts[0]), as_iovec(parts[1]), as_iovec(parts[2])};
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent < 0) {
      if (errno != EAGAIN && errno != EINTR) co_return closed();
      CO_TRY(co_await until(deadline, socket_.wait_writable(), "the peer stopped reading"));
      continue;
    }
    auto left = static_cast<size_t>(sent);
    for (auto& part : parts) {
      const size_t taken = std::min(left, part.size());
      part.remove_prefix(taken);
      left -= taken;
    }
  }
  co_return ok();
}

Task<Result<void>> Connection::send_piece(BodyEncoder& encoder, std::string_view bytes) {
  CO_TRY_LET(wrapping, encoder.wrap_piece(bytes.size()));
  co_return co_await send(wrapping.before, bytes, wrapping.after);
}

Task<void> Connection::wait_for_hangup() {
  while (socket_.get() >= 0 && !polls(POLLRDHUP)) {
    // The loop cannot wait for a hangup alone: input that nobody has taken would keep waking it.
    if (!is_quiet()) {
      co_await sleep_for(hangup_poll);
    } else if (!co_await socket_.wait_readable()) {
      co_return;
    }
  }
}

Task<Result<void>> Connection::stop_sending() {
  if (tls_) co_return co_await tls_->finish();
  if (shutdown(socket_.get(), SHUT_WR) != 0) co_return closed();
  co_return ok();
}

Task<void> Connection::linger(Deadline deadline) {
  std::ignore = co_await (tls_ ? until(deadline, stop_sending(), "") : stop_sending());
  while (steady_now() < deadline) {
    input_.unread() = {};
    const auto count = co_await until(deadline, input_.fill(), "");
    if (!count || *count == 0) co_return;
  }
}

void Connection::close() {
  if (tls_) tls_->reset();
  socket_.close();
}

void Connection::reset() {
  const ::linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

bool Connection::polls(short events) const {
  pollfd watched{.fd = socket_.get(), .events = events};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace airlock::net::http1
