#include "cli/service.h"

#include <sys/signalfd.h>

#include <csignal>
#include <cstdlib>

#include "api/api.h"
#include "base/file.h"
#include "base/log.h"
#include "base/program.h"
#include "base/workers.h"
#include "control/control.h"
#include "model/access.h"
#include "net/server.h"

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

Task<void> until_readable(AsyncFd& fd) { std::ignore = co_await fd.wait_readable(); }

// Where a client on this host finds the server.
std::string local_url(net::Address address) {
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return "http://" + address.str();
}

class Service {
 public:
  Service(const Executor& executor, ServiceParts parts, Fd signals)
      : layout_(parts.node.host.layout),
        supervisor_(
            std::make_shared<supervisor::Client>(executor, std::move(parts.supervisor.socket))),
        node_(with_supervisor(std::move(parts.node))),
        supervisor_process_(executor, std::move(parts.supervisor.process)),
        signals_(executor, std::move(signals)),
        url_(local_url(parts.listener.address)),
        domain_(std::move(parts.domain)),
        options_(std::move(parts.control)),
        server_(
            executor, std::move(parts.listener.socket),
            [this](net::Exchange& exchange) { return handler_(exchange); }, {},
            std::move(parts.identity)) {}

  Task<Result<void>> run() {
    CO_TRY_LET(control, co_await control::Control::open(layout_.database(), node_, options_));
    control_ = control;
    const auto up = co_await unless(until_readable(signals_), bring_up());
    auto outcome = up.value_or(ok());
    if (up && outcome) outcome = co_await serve();
    co_await server_.stop(deadline_in(2s));
    co_await control_->shutdown();
    co_await node_.shutdown();
    co_return outcome;
  }

 private:
  node::Config with_supervisor(node::Config config) const {
    config.host.supervisor = supervisor_;
    return config;
  }

  Task<Result<void>> bring_up() {
    CO_TRY(co_await publish_access());
    CO_TRY(co_await node_.bring_up(*control_));
    CO_TRY(co_await control_->start());
    handler_ = api::make_handler(*control_, domain_,
                                 {.stop_server = [this] { return stop_everything(); },
                                  .keys_revoked = [this] { return publish_access(); }});
    CO_TRY_LET(status, co_await node_.status());
    if (status.unready) {
      log::error("serving the sandboxes that are here at {}, but {}", url_, *status.unready);
    } else {
      print_banner(status);
    }
    co_return ok();
  }

  Task<Result<void>> publish_access() {
    const auto turn = co_await publishing_.lock();
    const auto text = co_await offload([this] { return read_file(layout_.access()); });
    const auto known = text.and_then(&parse_access).value_or(Access{});
    CO_TRY_LET(keys, co_await control_->accounts().bootstrap({known.api_key, known.admin_key}));
    const auto access = serialize(Access{url_, domain_, keys.api_key, keys.admin_key});
    if (text == access) co_return ok();
    co_return co_await offload([&] {
      return replace_file(layout_.access(), access, 0640, Durability::survives_power_loss);
    });
  }

  void print_banner(const node::Status& status) const {
    const auto [backend, reason] = status.backend;
    log::info("Airlock {} is ready at {}, with its data in {}", AIRLOCK_VERSION, url_,
              layout_.root);
    log::info("sandboxes run in {} (isolation: {}), because {}", to_string(backend),
              isolation_of(backend), reason);
    if (backend == Backend::qemu_emulated) {
      log::warn(
          "QEMU's emulator is slow and is no security boundary, so the jail around it is the only "
          "one; set require_kvm = true to refuse this");
    }
    if (backend == Backend::firecracker && std::getenv("AIRLOCK_LAB_SECCOMP_FILTER") != nullptr) {
      log::warn(
          "Firecracker runs under the lab's seccomp filter, not its own: never do so in "
          "production");
    }
    if (!status.cgroup_limits) {
      log::warn("this host has no cgroup v2 controllers, so VMMs have no CPU or memory limits");
    }
  }

  Task<void> until_told_to_stop() {
    while (!stopped_) co_await stopping_.wait();
  }

  Task<void> until_asked_to_end() { co_await race(until_readable(signals_), until_told_to_stop()); }

  Task<Result<void>> serve() {
    if (co_await race(until_asked_to_end(), until_readable(supervisor_process_)) ==
        Winner::second) {
      co_return fail(Code::internal,
                     "the supervisor has ended; sandboxes run on, so start the server again");
    }
    log::info("stopping{}", stopped_ ? "" : "; sandboxes run on");
    co_return ok();
  }

  Task<Result<void>> stop_everything() {
    CO_TRY(co_await control_->pause_all());
    co_await control_->shutdown();
    co_await node_.shutdown();
    auto unmounted = co_await supervisor_->unmount_pool();
    stopped_ = true;
    stopping_.notify_all();
    co_return unmounted;
  }

  Layout layout_;
  std::shared_ptr<supervisor::Client> supervisor_;
  node::Node node_;
  std::shared_ptr<control::Control> control_;
  AsyncFd supervisor_process_;
  AsyncFd signals_;
  std::string url_;
  std::string domain_;
  control::Options options_;
  net::Handler handler_ = api::answer_not_ready;
  net::Server server_;
  Mutex publishing_;
  Condition stopping_;
  bool stopped_ = false;
};

Task<Result<void>> run(ServiceParts parts, Fd signals) {
  Service service(co_await this_executor, std::move(parts), std::move(signals));
  co_return co_await service.run();
}

}  // namespace

Result<void> run_service(ServiceParts parts) {
  const Fd supervisor(dup(parts.supervisor.process.get()));
  auto outcome = run_loop(run(std::move(parts), catch_stop_signals()));
  // It ends when our socket closes, and whoever waits for us expects nothing to be left.
  wait_for_exit(supervisor, deadline_in(5s));
  return outcome;
}

}  // namespace airlock::cli
