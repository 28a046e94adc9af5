#include "guest/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/async_fd.h"
#include "model/guest_network.h"

namespace airlock::guest {
namespace {

constexpr size_t piece_bytes = 32 * KiB;

void reset_on_close(const AsyncFd& socket, bool wanted) {
  const linger option{.l_onoff = wanted ? 1 : 0, .l_linger = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

template <class Address>
Task<Result<AsyncFd>> connect_to(Address address) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  Fd made(socket(generic->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) co_return fail_errno("make a socket");
  int error = connect(made.get(), generic, sizeof address) == 0 ? 0 : errno;
  AsyncFd socket(co_await this_executor, std::move(made));
  if (error == EINPROGRESS) {
    CO_TRY(co_await socket.wait_writable());
    socklen_t size = sizeof error;
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) co_return fail(Code::not_found, "nothing listens on that port");
  co_return std::move(socket);
}

Task<Result<AsyncFd>> connect_to_any(const pb::Dial& call) {
  const uint16_t port = htons(call.port());
  if (call.loopback()) {
    auto socket = co_await connect_to(sockaddr_in{AF_INET, port, {htonl(INADDR_LOOPBACK)}});
    if (!socket) socket = co_await connect_to(sockaddr_in6{AF_INET6, port, 0, in6addr_loopback});
    if (socket) co_return socket;
  }
  co_return co_await connect_to(sockaddr_in{AF_INET, port, {htonl(guest_network::guest_address)}});
}

// A program that stops reading may still have an answer, so a write that fails ends nothing.
Task<void> copy_in(Stream& stream, AsyncFd& socket) {
  for (bool reads = true;;) {
    const auto frame = co_await stream.receive();
    if (!frame) co_return socket.close();
    if (!*frame) break;
    reads = reads && co_await socket.write_all((*frame)->payload);
  }
  reset_on_close(socket, false);
  shutdown(socket.get(), SHUT_WR);
}

Task<Result<void>> copy_out(AsyncFd& socket, Stream& stream) {
  for (std::string piece(piece_bytes, '\0');;) {
    const auto count = co_await socket.read_some(piece);
    if (!count) co_return fail(Code::conflict, "the program reset the connection");
    if (*count == 0) co_return ok();
    CO_TRY(co_await stream.send(channel::FrameKind::data, {piece.data(), *count}));
  }
}

}  // namespace

Task<Result<void>> dial(Stream& stream, const pb::Dial& call) {
  auto connected = co_await unless(stream.abandoned(), connect_to_any(call));
  if (!connected) co_return fail(Code::unavailable, "the call was cut");
  CO_TRY_LET(socket, std::move(*connected));
  const int yes = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  reset_on_close(socket, true);
  CO_TRY(co_await answer_done(stream));

  const auto answer_host = [&]() -> Task<void> {
    const auto copied = co_await while_wanted(stream, copy_out(socket, stream));
    if (!copied) {
      socket.close();
      std::ignore = co_await channel::send_reply(stream, channel::failure_reply(copied.error()));
    }
    stream.finish();
  };
  co_await both(copy_in(stream, socket), answer_host());
  co_return ok();
}

}  // namespace airlock::guest
