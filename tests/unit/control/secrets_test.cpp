#include "unit/control/rig.h"

namespace airlock::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr auto at_a = R"({"hosts": ["a.test"]})";

CreateSandbox with(std::string_view secret) {
  return {.network = {.open = true}, .secrets = {must(Attachment::parse(secret))}};
}

Task<std::vector<std::string>> log_of(Rig& rig) {
  const SecretEventQuery query{.project = rig.project, .order = ListOrder::oldest_first};
  std::vector<std::string> lines;
  for (const auto& event : must(co_await rig.control->secrets().read_log(query))) {
    lines.emplace_back(
        trim(fmt::format("{} {} {} {}", event.action, event.secret, event.version, event.refusal)));
  }
  co_return lines;
}

RIG_TEST(Secrets, TheNarrowestScopeWinsAtEachRequest) {
  must(co_await rig.set_secret("Token", "wide", at_a, {.organization = "default"}));
  const Sandbox sandbox = co_await rig.create(with("token"));
  EXPECT_EQ(rig.node.starts.at(0).environment.at("TOKEN"), "airlock-secret-token");
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer wide");
  must(co_await rig.set_secret("token", "middle", at_a));
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer middle");
  must(co_await rig.set_secret("token", "narrow", at_a, {.sandbox = sandbox.id}));
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer narrow");
  must(co_await rig.control->secrets().remove(rig.caller(), {.sandbox = sandbox.id}, "TOKEN"));
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer middle");
}

RIG_TEST(Secrets, OnlyWhatIsAttachedIsLentAndForksMustAsk) {
  EXPECT_THAT(co_await rig.try_create(with("token")),
              FailsWith(Code::invalid_argument, "no secret token"));
  must(co_await rig.set_secret("token", "value", at_a));
  const Sandbox stranger = co_await rig.create();
  EXPECT_EQ(co_await rig.borrow(stranger), "");

  const Sandbox source = co_await rig.create(with("token"));
  const auto child = [&](bool inherits) -> Task<std::string> {
    const auto children =
        must(co_await rig.sandboxes().fork(rig.project, source.id, {.inherit_secrets = inherits}));
    const Sandbox only = must(children.at(0));
    co_return co_await rig.borrow(only);
  };
  EXPECT_EQ(co_await child(false), "");
  EXPECT_EQ(co_await child(true), "Bearer value");
  must(co_await rig.set_secret("token", "own", at_a, {.sandbox = source.id}));
  EXPECT_EQ(co_await child(true), "");
}

RIG_TEST(Secrets, AProjectReachesNoOtherScope) {
  const Project other = must(co_await rig.accounts().create_project("other", "elsewhere"));
  const Caller outsider{other.id, "outsider"};
  must(co_await rig.set_secret("token", "value", at_a, {.organization = "default"}));
  const Sandbox sandbox = co_await rig.create(with("token"));
  auto& secrets = rig.control->secrets();
  EXPECT_TRUE(must(co_await secrets.list_visible(outsider, {})).empty());
  EXPECT_THAT(co_await secrets.list_visible(outsider, {.sandbox = sandbox.id}),
              FailsWith(Code::not_found, "sandbox"));
  EXPECT_THAT(co_await secrets.remove(rig.caller(), {.organization = "default"}, "token"),
              FailsWith(Code::forbidden, "administrator"));
  EXPECT_TRUE(must(co_await secrets.read_log({.project = other.id})).empty());
}

RIG_TEST(Secrets, ADeletionTakesTheGrantFromTheGateway) {
  must(co_await rig.set_secret("token", "one", at_a));
  const Sandbox sandbox = co_await rig.create(with("token"));
  const egress::Rights first = rig.node.starts.at(0).rights;
  EXPECT_EQ(first.grants.size(), 1);
  must(co_await rig.set_secret("token", "two", "{}"));
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer two");
  must(co_await rig.control->secrets().remove(rig.caller(), {}, "token"));
  EXPECT_TRUE(rig.node.enforced.at(sandbox.id).grants.empty());
  EXPECT_GT(rig.node.enforced.at(sandbox.id).revision, first.revision);
  EXPECT_EQ(co_await rig.borrow(sandbox), "");
  EXPECT_THAT(co_await log_of(rig), ElementsAre("set token 1", "attach token 1", "set token 2",
                                                "use token 2", "delete token 2"));
}

RIG_TEST(Secrets, EarlierValuesAreMaskedButNeverForANewHost) {
  for (const auto* value : {"1", "2", "3", "4"})
    must(co_await rig.set_secret("token", value, at_a));
  const Sandbox sandbox = co_await rig.create(with("token"));
  const egress::SecretRequest request{must(egress::HostName::parse("a.test")), 443, true, "GET",
                                      "/"};
  EXPECT_THAT((co_await rig.desk->lend_secrets(sandbox.id, request)).hidden,
              ElementsAre("4", "3", "2"));
  must(co_await rig.set_secret("token", "5", R"({"hosts": ["a.test", "b.test"]})"));
  EXPECT_THAT((co_await rig.desk->lend_secrets(sandbox.id, request)).hidden, ElementsAre("5"));
}

RIG_TEST(Secrets, EachLimitCountsItsOwnScopeAndOutlastsARestart) {
  must(co_await rig.set_secret("token", "value",
                               R"({"hosts": ["a.test"], "rateLimits": ["sandbox=1/10s", "3/m"]})"));
  const Sandbox one = co_await rig.create(with("token"));
  const Sandbox two = co_await rig.create(with("token"));
  EXPECT_EQ(co_await rig.borrow(one), "Bearer value");
  rig.now += 2500ms;
  EXPECT_EQ(co_await rig.borrow(one), "429 secret-rate 8");
  EXPECT_EQ(co_await rig.borrow(two), "Bearer value");
  co_await rig.stop();
  rig.now += 7500ms;
  co_await rig.start();
  EXPECT_EQ(co_await rig.borrow(one), "Bearer value");
  EXPECT_EQ(co_await rig.borrow(two), "429 secret-rate 50");
  rig.now += 50s;
  EXPECT_EQ(co_await rig.borrow(two), "Bearer value");
}

RIG_TEST(Secrets, AUseThatCannotBeLoggedDoesNotHappen) {
  must(
      co_await rig.set_secret("token", "value", R"({"hosts": ["a.test"], "rateLimits": ["1/h"]})"));
  const Sandbox sandbox = co_await rig.create(with("token"));
  rig.database.sabotage("INSERT", "secret_log", "TRUE");
  EXPECT_EQ(co_await rig.borrow(sandbox), "503 secret-unavailable 1");
  rig.database.mend();
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer value");
}

SQLITE_RIG_TEST(Secrets, TheDatabaseHoldsNoValueVariableOrRuleInTheClear) {
  must(co_await rig.set_secret("token", "canary-value", at_a));
  const egress::HeaderRule rule{{must(egress::HostName::parse("b.test"))},
                                {{"X-Key", "canary-rule"}}};
  const Sandbox sandbox = co_await rig.create({.metadata = {{"a", "planted"}},
                                               .environment = {{"A", "canary-variable"}},
                                               .network = {.header_rules = {rule}}});
  must(co_await rig.checkpoints().snapshot(rig.project, sandbox.id, "kept", Contents::full));
  co_await rig.create({.template_name = "kept"});
  EXPECT_EQ(rig.node.starts.at(1).environment.at("A"), "canary-variable");
  co_await rig.stop();
  const auto bytes = must(read_file(rig.database.location(), 16 * MiB)) +
                     read_file(rig.database.location() + "-wal", 16 * MiB).value_or("");
  EXPECT_TRUE(bytes.find("planted") != std::string::npos);
  EXPECT_TRUE(bytes.find("canary") == std::string::npos);
}

RIG_TEST(Secrets, AFillNeedsTheOriginTheFieldAndTheAttachment) {
  must(co_await rig.set_secret("pw", "hunter2 ", R"({"kind": "password", "hosts": ["a.test"]})"));
  must(co_await rig.set_secret("other", "hunter3", R"({"kind": "password", "hosts": ["a.test"]})"));
  const Sandbox sandbox = co_await rig.create(with("pw"));
  const auto fill = [&](std::string name, std::string origin, Field field = Field::password) {
    return rig.control->secrets().release_for_fill(rig.caller(), sandbox.id, std::move(name),
                                                   std::move(origin), field);
  };
  EXPECT_EQ(must(co_await fill("PW", "https://a.test")), "hunter2 ");
  for (const auto* origin : {"http://a.test", "https://a.test.b.test", "https://xa.test",
                             "https://a.test:8443", "null", ""}) {
    EXPECT_THAT(co_await fill("pw", origin), FailsWith(Code::forbidden, "")) << origin;
  }
  EXPECT_THAT(co_await fill("pw", "https://a.test", Field::text),
              FailsWith(Code::forbidden, "password field"));
  EXPECT_THAT(co_await fill("other", "https://a.test"), FailsWith(Code::not_found, "attached"));
  EXPECT_EQ(co_await rig.borrow(sandbox), "");
  EXPECT_EQ(must(co_await rig.control->secrets().read_log({.only_refusals = true})).size(), 8);
}

RIG_TEST(Secrets, BadInputIsRefusedByNameAndQuotesNoValue) {
  const auto broken = co_await rig.set_secret("token", "first\nsecond", at_a);
  EXPECT_THAT(broken, FailsWith(Code::invalid_argument, "line break"));
  EXPECT_THAT(broken.error().message, Not(HasSubstr("first")));
  for (const auto* header : {"Host", "Content-Length", "Transfer-Encoding"}) {
    EXPECT_THAT(co_await rig.set_secret(
                    "token", "value",
                    fmt::format(R"({{"hosts": ["a.test"], "header": "{}: {{}}"}})", header)),
                FailsWith(Code::invalid_argument, header));
  }
  EXPECT_THAT(co_await rig.set_secret("token", "value", "{}"),
              FailsWith(Code::invalid_argument, "hosts"));
  EXPECT_THAT(co_await rig.set_secret("token", "value", R"({"hosts": ["127.0.0.1"]})"),
              FailsWith(Code::invalid_argument, "host name"));
  EXPECT_THAT(co_await rig.set_secret("code", "123456", R"({"kind": "totp", "hosts": ["a.test"]})"),
              FailsWith(Code::invalid_argument, "base32"));
  EXPECT_THAT(
      co_await rig.set_secret("token", "value",
                              R"({"hosts": ["a.test"], "expiresAt": "2001-01-01T00:00:00Z"})"),
      FailsWith(Code::invalid_argument, "in the past"));
  EXPECT_EQ(co_await log_of(rig), std::vector<std::string>(8, "set  0 change-refused"));
}

RIG_TEST(Secrets, ARefusedChangeIsLoggedAndNamesOnlyASecretThatExists) {
  must(co_await rig.set_secret("token", "value", at_a));
  EXPECT_FALSE(co_await rig.set_secret("token", "", at_a));
  EXPECT_FALSE(co_await rig.control->secrets().remove(rig.caller(), {}, "pasted-value"));
  EXPECT_THAT(co_await log_of(rig),
              ElementsAre("set token 1", "set token 1 change-refused", "delete  0 change-refused"));
}

RIG_TEST(Companions, OneIsHiddenFollowsThePolicyAndEndsUncapturedWithAPause) {
  const egress::HeaderRule rule{{must(egress::HostName::parse("b.test"))}, {{"X-Key", "value"}}};
  const Sandbox owner = co_await rig.create({.network = {.open = true, .header_rules = {rule}}});
  const Sandbox companion = must(co_await rig.control->companions().open(rig.project, owner.id));
  EXPECT_EQ(must(co_await rig.control->companions().open(rig.project, owner.id)).id, companion.id);
  EXPECT_EQ(rig.node.starts.at(1).rights.policy, egress::Policy{.open = true});
  EXPECT_EQ(co_await rig.count(), 1);
  EXPECT_THAT(co_await rig.sandboxes().fork(rig.project, companion.id, {}),
              FailsWith(Code::not_found, ""));
  EXPECT_THAT(co_await rig.sandboxes().find_by_id(companion.id), FailsWith(Code::not_found, ""));

  must(co_await rig.control->networks().replace_policy(rig.project, owner.id, {}));
  EXPECT_FALSE(rig.node.enforced.at(companion.id).policy.open);
  must(co_await rig.sandboxes().pause(rig.project, owner.id, {}));
  co_await until([&] { return rig.node.held.empty(); });
  EXPECT_EQ(rig.node.takes.size(), 1);
}

RIG_TEST(Companions, AStopOfTheServerEndsOneUncaptured) {
  const Sandbox owner = co_await rig.create();
  must(co_await rig.control->companions().open(rig.project, owner.id));
  must(co_await rig.control->pause_all());
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_THAT(rig.node.takes,
              ElementsAre(testing::Field(&node::TakeCheckpoint::sandbox, owner.id)));
}

}  // namespace
}  // namespace airlock::control
