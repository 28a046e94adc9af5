#include "gateway/gateway.h"

#include "base/log.h"
#include "gateway/sockets.h"
#include "gateway/tcp.h"
#include "gateway/udp.h"

namespace airlock::gateway {
namespace {

constexpr size_t max_message_bytes = 16 * MiB;
constexpr Duration bandwidth_burst = 100ms;

// With no unwinding: the kernel resets every connection, and nothing else needs undoing.
[[noreturn]] void give_up(const Error& error) {
  log::error("{}", error.message);
  _exit(1);
}

Task<void> or_give_up(Task<Result<void>> task) {
  if (const auto outcome = co_await std::move(task); !outcome) give_up(outcome.error());
}

class Gateway {
 public:
  Gateway(const Executor& executor, Descriptors descriptors)
      : executor_(executor),
        control_(executor, std::move(descriptors.control)),
        shared_(std::move(descriptors.names)),
        tcp_(shared_, {executor, std::move(descriptors.tcp)}),
        udp_(shared_, {executor, std::move(descriptors.udp)}, std::move(descriptors.raw)) {}

  Task<Result<void>> serve_nodes() {
    for (;;) {
      CO_TRY_LET(socket, co_await accept_next(control_));
      const auto node = std::make_shared<Wire>(executor_, std::move(socket), max_message_bytes);
      shared_.certifier.connect(node);
      shared_.borrower.connect(node);
      co_await race(or_give_up(obey(*node)), keep_reporting(*node));
      shared_.borrower.connect(nullptr);
      node->close();
    }
  }

 private:
  Task<Result<void>> obey(Wire& node) {
    for (;;) {
      const auto message = co_await node.receive();
      if (!message) co_return ok();
      Fields fields(*message);
      const auto type = fields.required_string("type");
      if (type == "report") {
        co_await report(node);
      } else {
        CO_TRY(apply(type, *message));
      }
      if (const auto serial = fields.integer("serial")) {
        json::object done{{"type", "done"}, {"serial", *serial}};
        std::ignore = co_await node.send(std::move(done));
      }
    }
  }

  Result<void> apply(const std::string& type, const json::object& message) {
    Fields fields(message);
    if (type == "configure")
      return parse_configure(message).and_then([this](const auto& c) { return configure(c); });
    if (type == "enforce")
      return parse_enforce(message).map([this](auto rights) { enforce(std::move(rights)); });
    if (type == "lease")
      return parse_lease(message).map([this](auto until) { extend_lease(until); });
    if (type == "loan") return shared_.borrower.take_answer(message);
    if (type == "roots") return shared_.certifier.take_roots(fields.required_string("pem"));
    if (type == "certificate") {
      return shared_.certifier.take_certificate(fields.required_string("host"),
                                                fields.required_string("pem"));
    }
    return fail(Code::protocol, "the message \"{}\" is not known", type);
  }

  Result<void> configure(const Configuration& configuration) {
    std::vector<Endpoint> resolvers;
    for (const auto& text : configuration.resolvers) {
      TRY_LET(resolver, Endpoint::parse(text));
      resolvers.push_back(resolver);
    }
    shared_.resolver.use(std::move(resolvers));
    shared_.certifier.forget_roots();
    shared_.allow_private = configuration.allow_private;
    shared_.from_guest = shared_.to_guest =
        Pace(static_cast<double>(configuration.bandwidth), bandwidth_burst);
    set_timeout_scale(configuration.timeout_scale);
    return ok();
  }

  void extend_lease(Deadline until) {
    const bool is_watched = lease_ && !shared_.lapsed;
    lease_ = std::max(lease_.value_or(until), until);
    if (is_watched) return;
    set_lapsed(steady_now() >= *lease_);
    if (!shared_.lapsed) spawn(executor_, watch_lease());
  }

  Task<void> watch_lease() {
    while (steady_now() < *lease_) co_await sleep_until(*lease_);
    set_lapsed(true);
  }

  // Another node may be about to run this sandbox.
  void set_lapsed(bool lapsed) {
    if (std::exchange(shared_.lapsed, lapsed) != lapsed) put_in_force();
  }

  void put_in_force() {
    shared_.rights = shared_.lapsed ? egress::Rights() : rights_;
    tcp_.reconsider();
    udp_.reconsider();
  }

  void enforce(egress::Rights rights) {
    rights_ = std::move(rights);
    put_in_force();
    if (std::exchange(serving_, true)) return;
    spawn(executor_, or_give_up(tcp_.serve()));
    spawn(executor_, or_give_up(udp_.serve()));
  }

  Task<void> report(Wire& node) {
    json::array list;
    for (const auto& decision : shared_.log.take()) list.push_back(to_json(decision));
    if (list.empty()) co_return;
    json::object message{{"type", "decisions"}, {"list", std::move(list)}};
    std::ignore = co_await node.send(std::move(message));
  }

  Task<void> keep_reporting(Wire& node) {
    for (;;) {
      co_await shared_.log.wait_for_any();
      co_await sleep_for(report_interval);
      co_await report(node);
    }
  }

  Executor executor_;
  AsyncFd control_;
  Shared shared_;
  Tcp tcp_;
  Udp udp_;
  egress::Rights rights_;
  std::optional<Deadline> lease_;
  bool serving_ = false;
};

}  // namespace

Task<void> serve(Descriptors descriptors) {
  Gateway gateway(co_await this_executor, std::move(descriptors));
  co_await or_give_up(gateway.serve_nodes());
}

}  // namespace airlock::gateway
