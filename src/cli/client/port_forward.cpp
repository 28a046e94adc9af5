#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/async_fd.h"
#include "base/condition.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"

namespace airlock::cli {
namespace {

// More wait in the kernel's queue. The server takes no more for one sandbox.
constexpr size_t max_connections = 256;

struct Forward {
  uint16_t local = 0;
  uint16_t guest = 0;
};

Result<Forward> parse_forward(std::string_view text) {
  const auto parts = split(text, ':');
  const auto local = parts.front().empty() ? 0 : parse_integer<uint16_t>(parts.front());
  const auto guest = parse_integer<uint16_t>(parts.back());
  if (parts.size() <= 2 && local && guest.value_or(0) != 0) return Forward{*local, *guest};
  return fail(Code::invalid_argument, "\"{}\" is not PORT or LOCAL:PORT, such as 8080:80",
              printable(text, 64));
}

struct Forwarding {
  RemoteSandbox sandbox;
  size_t connections = 0;
  std::optional<Error> end;
  Condition changed;
};
using ForwardingPtr = std::shared_ptr<Forwarding>;

// One that is only paused is refused in the same way.
Task<bool> has_ended(RemoteSandbox sandbox) {
  const auto state = co_await sandbox.server.call("GET", sandbox.own_route(""));
  co_return !state && state.error().code == Code::not_found;
}

Task<void> carry(ForwardingPtr self, Fd socket, uint16_t port) {
  const int yes = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  const auto local = net::socket_stream(co_await this_executor, std::move(socket));
  const auto guest =
      co_await self->sandbox.server.tunnel(self->sandbox.own_route(fmt::format("/ports/{}", port)));
  if (guest) {
    co_await net::splice(*local, **guest);
  } else if (guest.error().code == Code::not_found && co_await has_ended(self->sandbox)) {
    self->end = guest.error();
  } else {
    tell(guest.error().message);
  }
  --self->connections;
  self->changed.notify_all();
}

Task<void> accept_all(ForwardingPtr self, Fd socket, uint16_t port) {
  const auto executor = co_await this_executor;
  for (AsyncFd listener(executor, std::move(socket)); co_await listener.wait_readable();) {
    while (self->connections >= max_connections) co_await self->changed.wait();
    Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!client) {
      co_await sleep_for(10ms);
      continue;
    }
    ++self->connections;
    spawn(executor, carry(self, std::move(client), port));
  }
}

Task<Result<int>> forward_all(Result<Remote> server, std::string id, std::vector<Forward> forwards,
                              std::string address) {
  CO_TRY(server);
  CO_TRY_LET(sandbox, co_await RemoteSandbox::find(*server, id));
  const auto self = std::make_shared<Forwarding>(std::move(sandbox));
  std::string lines;
  for (const auto [local, guest] : forwards) {
    CO_TRY_LET(listener, net::listen_on(net::Address{address, local}.str()));
    lines += fmt::format("{} -> {}:{}\n", listener.address.str(), id, guest);
    spawn(co_await this_executor, accept_all(self, std::move(listener.socket), guest));
  }
  CO_TRY(print(lines));
  while (!self->end) co_await self->changed.wait();
  co_return Failure(*self->end);
}

}  // namespace

Result<int> forward_ports(const Layout& layout, const std::string& id,
                          const std::vector<std::string>& ports, const std::string& address) {
  std::vector<Forward> forwards;
  for (const auto& text : ports) {
    TRY_LET(forward, parse_forward(text));
    forwards.push_back(forward);
  }
  return run_loop(forward_all(Remote::for_project(layout), id, std::move(forwards), address));
}

}  // namespace airlock::cli
