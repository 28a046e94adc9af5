#include "control/decisions.h"

#include "base/metrics.h"

namespace airlock::control {
namespace {

metrics::Counter verdicts({"airlock_egress_decisions_total",
                           "What gateways allowed and refused.",
                           {"verdict"}},
                          {{"allowed"}, {"refused"}});

}  // namespace

Task<Result<std::vector<node::SandboxDecisions>>> collect_decisions(
    node::Service& node, std::optional<SandboxId> sandbox) {
  CO_TRY_LET(taken, co_await node.take_decisions(std::move(sandbox)));
  for (const auto& each : taken) {
    for (const auto& one : each.decisions)
      verdicts.add({one.allowed ? "allowed" : "refused"}, one.count);
  }
  co_return std::move(taken);
}

}  // namespace airlock::control
