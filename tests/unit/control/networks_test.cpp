#include "base/metrics.h"
#include "unit/control/rig.h"

namespace airlock::control {
namespace {

egress::Policy only(std::string_view rule) { return {.allow = {must(egress::parse_rule(rule))}}; }

RIG_TEST(Networks, AChangeReachesTheNodeWithAHigherRevisionAndAgainAfterAdoption) {
  const Sandbox sandbox = co_await rig.create({.network = only("a.test")});
  const egress::Rights first = rig.node.starts.at(0).rights;
  EXPECT_EQ(first.policy, only("a.test"));
  must(co_await rig.control->networks().replace_policy(rig.project, sandbox.id, only("b.test")));
  EXPECT_GT(rig.node.enforced.at(sandbox.id).revision, first.revision);

  co_await rig.stop();
  rig.node.enforced.clear();
  rig.node.held.at(sandbox.id).rights_revision = 0;
  co_await rig.start();
  EXPECT_EQ(rig.node.enforced.at(sandbox.id).policy, only("b.test"));
}

Task<void> set_ceiling_during_start(Rig& rig) {
  co_await until([&] { return !rig.node.starts.empty(); });
  must(co_await rig.control->networks().set_ceiling("default", only("a.test")));
  rig.node.enforced.clear();  // A real node refuses rights for a sandbox that it is starting.
  rig.node.make_calls_wait(false);
}

RIG_TEST(Networks, ACeilingThatComesDuringAStartHoldsBeforeTheCreateReturns) {
  rig.node.make_calls_wait(true);
  std::optional<Sandbox> sandbox;
  co_await both(store(rig.create({.network = {.open = true}}), sandbox),
                set_ceiling_during_start(rig));
  EXPECT_EQ(rig.node.enforced.at(sandbox->id).ceiling, only("a.test"));
  EXPECT_THAT(co_await rig.try_create({.network = only("b.test")}),
              FailsWith(Code::forbidden, "b.test"));
  EXPECT_EQ(co_await rig.count(), 1);
}

RIG_TEST(Networks, AnIdempotencyKeyDoesNotStandForAnotherPolicy) {
  co_await rig.create({.idempotency_key = "key", .network = {.open = true}});
  EXPECT_THAT(co_await rig.try_create({.idempotency_key = "key"}),
              FailsWith(Code::conflict, "different"));
}

RIG_TEST(Networks, TheAuditKeepsTheNewestOfEachSandboxForItsProjectAlone) {
  auto& networks = rig.control->networks();
  const Sandbox quiet = co_await rig.create();
  const Sandbox loud = co_await rig.create();
  rig.node.decisions = {
      {quiet.id, {{.host = "b.test"}}},
      {loud.id, std::vector(max_decisions_per_sandbox + 5, egress::Decision{.allowed = true})}};
  EXPECT_EQ(
      must(co_await networks.audit(rig.project, {.sandbox = loud.id, .limit = 99'999})).size(),
      max_decisions_per_sandbox);
  const auto refusals = must(co_await networks.audit(rig.project, {.only_refusals = true}));
  EXPECT_EQ(refusals.at(0).sandbox, quiet.id);

  const ProjectId other = must(co_await rig.accounts().create_project("other", {})).id;
  EXPECT_TRUE(must(co_await networks.audit(other, {})).empty());
  EXPECT_THAT(co_await networks.audit(other, {.sandbox = quiet.id}),
              FailsWith(Code::not_found, ""));
}

int64_t refusals_counted() {
  constexpr std::string_view series = R"(airlock_egress_decisions_total{verdict="refused"} )";
  metrics::Page page;
  metrics::add_all(page);
  const auto rest = std::string_view(page.text()).substr(page.text().find(series));
  return parse_integer<int64_t>(split(rest.substr(series.size()), '\n').front()).value();
}

RIG_TEST(Networks, DecisionsThatAreTakenAsAVmEndsAreLoggedAndCounted) {
  const Sandbox sandbox = co_await rig.create();
  const int64_t before = refusals_counted();
  rig.node.at = [&rig, id = sandbox.id](const std::string& point) {
    if (point != "before destroy" || !rig.node.held.contains(id)) return;
    rig.node.decisions = {{id, {{.host = "b.test", .count = 3}}}};
  };
  must(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  EXPECT_EQ(must(co_await rig.control->networks().audit(rig.project, {})).size(), 1);
  EXPECT_EQ(refusals_counted() - before, 3);
}

}  // namespace
}  // namespace airlock::control
