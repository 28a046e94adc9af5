#include "cli/service/daemon.h"

#include <sys/signalfd.h>

#include <csignal>

#include "api/api.h"
#include "base/file.h"
#include "base/workers.h"

namespace airlock::cli {
namespace {

// They are blocked before any thread starts, so that none of those takes them.
Fd catch_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    // As under nohup.
    if (signal != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Where a client on this host finds the server.
std::string local_url(net::Address address) {
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return "http://" + address.str();
}

}  // namespace

Task<void> until_readable(AsyncFd& fd) { std::ignore = co_await fd.wait_readable(); }

Daemon::Daemon(const Executor& executor, Front front, Fd signals)
    : layout_(std::move(front.layout)),
      signals_(executor, std::move(signals)),
      url_(local_url(front.listener.address)),
      domain_(std::move(front.domain)),
      handler_(api::answer_not_ready),
      server_(
          executor, std::move(front.listener.socket),
          [this](net::Exchange& exchange) { return handler_(exchange); }, {},
          std::move(front.identity)) {}

Result<void> Daemon::run(Front front, Body body) {
  return run_loop(host(std::move(front), catch_stop_signals(), std::move(body)));
}

Task<Result<void>> Daemon::host(Front front, Fd signals, Body body) {
  Daemon daemon(co_await this_executor, std::move(front), std::move(signals));
  co_return co_await body(daemon);
}

Task<void> Daemon::stop_serving() { co_await server_.stop(deadline_in(2s)); }

Task<Result<void>> Daemon::publish_access(Renew renew) {
  const auto turn = co_await publishing_.lock();
  const auto text = co_await offload([this] { return read_file(layout_.access()); });
  CO_TRY_LET(keys, co_await renew(text.and_then(&parse_access).value_or(Access{})));
  const auto access = serialize(Access{url_, domain_, keys.api_key, keys.admin_key});
  if (text == access) co_return ok();
  co_return co_await offload([&] {
    return replace_file(layout_.access(), access, 0640, Durability::survives_power_loss);
  });
}

void Daemon::end() {
  told_to_end_ = true;
  ending_.notify_all();
}

Task<void> Daemon::until_told_to_end() {
  while (!told_to_end_) co_await ending_.wait();
}

Task<void> Daemon::until_ended() { co_await race(until_readable(signals_), until_told_to_end()); }

}  // namespace airlock::cli
