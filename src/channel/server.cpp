#include "channel/server.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/on_exit.h"
#include "channel/endpoint.h"

namespace airlock::channel {
namespace {

constexpr Duration pause_after_failure = 50ms;

// `handle` must stay in place while calls run: it may be a coroutine that captures.
Task<void> run_handler(std::shared_ptr<Handler> handle, std::unique_ptr<Stream> stream) {
  co_await (*handle)(std::move(stream));
}

std::shared_ptr<Endpoint> make_endpoint(const Executor& executor, Handler handle) {
  return std::make_shared<Endpoint>(
      Role::guest, [executor, shared = std::make_shared<Handler>(std::move(handle))](auto stream) {
        spawn(executor, run_handler(shared, std::move(stream)));
      });
}

void stop(Endpoint& endpoint) { endpoint.close({Code::gone, "the channel was closed"}); }

Task<void> await_return(std::shared_ptr<Endpoint> endpoint, Duration grace) {
  co_await endpoint->end_unless_resumed(deadline_in(grace));
}

Task<void> carry_connection(std::shared_ptr<Endpoint> endpoint, Fd connection, Duration grace) {
  endpoint->begin_connection();
  // However it ends, the host connects again.
  std::ignore = co_await endpoint->carry(std::move(connection));
  co_await await_return(endpoint, grace);
}

// A port with no host is always ready, with EPOLLHUP, so only its edges can be waited for.
Task<Result<void>> wait_for_host(const Fd& port) {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET};
  if (!epoll || epoll_ctl(epoll.get(), EPOLL_CTL_ADD, port.get(), &event) != 0) {
    co_return fail_errno("watch the channel's port");
  }
  AsyncFd edges(co_await this_executor, std::move(epoll));
  for (;;) {
    const bool changed = epoll_wait(edges.get(), &event, 1, 0) == 1;
    if (changed && (event.events & (EPOLLIN | EPOLLHUP)) != EPOLLHUP) co_return ok();
    CO_TRY(co_await edges.wait_readable());
  }
}

// The session is not told that a host has come or gone: the port's state and its bytes reach us
// in no fixed order, so only a greeting can say where a connection begins.
Task<Result<void>> carry_next_host(Endpoint& endpoint, const Fd& port) {
  CO_TRY(co_await wait_for_host(port));
  Fd copy(fcntl(port.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) co_return fail_errno("use the channel's port");
  co_return co_await endpoint.carry(std::move(copy));
}

}  // namespace

Task<void> serve(Accept accept, Handler handle, Duration grace) {
  const auto executor = co_await this_executor;
  const auto endpoint = make_endpoint(executor, std::move(handle));
  const OnExit cut_calls([&] { stop(*endpoint); });
  for (;;) {
    if (auto connection = co_await accept()) {
      spawn(executor, carry_connection(endpoint, std::move(*connection), grace));
    } else {
      co_await sleep_for(pause_after_failure);
    }
  }
}

Task<void> serve_port(Fd port, Handler handle, Duration grace) {
  const auto executor = co_await this_executor;
  const auto endpoint = make_endpoint(executor, std::move(handle));
  const OnExit cut_calls([&] { stop(*endpoint); });
  for (;;) {
    if (!co_await carry_next_host(*endpoint, port)) co_await sleep_for(pause_after_failure);
    spawn(executor, await_return(endpoint, grace));
  }
}

}  // namespace airlock::channel
