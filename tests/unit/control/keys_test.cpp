#include "base/digest.h"
#include "control/parts.h"
#include "database/copies.h"
#include "database/nodes.h"
#include "unit/control/rig.h"

namespace airlock::control {
namespace {

// Stands in for a key service. tests/kms has the real ones.
struct FakeKms final : vault::Kms {
  Task<Result<std::string>> wrap(std::string, std::string plain, std::string) override {
    if (refusal) co_return Failure(*refusal);
    co_return to_hex(plain);
  }
  Task<Result<std::string>> unwrap(std::string, std::string wrapped, std::string) override {
    if (refusal) co_return Failure(*refusal);
    co_return from_hex(wrapped).value();
  }

  std::optional<Error> refusal;
};

Task<std::shared_ptr<FakeKms>> use_key_service(Rig& rig) {
  const auto kms = std::make_shared<FakeKms>();
  co_await rig.stop();
  rig.options.key_services["fake"] = kms;
  rig.uploads = true;
  co_await rig.start();
  must(co_await rig.control->keys().rewrap({}, "default", "fake:key"));
  co_return kms;
}

Task<void> until_key(Rig& rig, std::string state, std::string trouble = "") {
  for (;; co_await sleep_for(1ms)) {
    const ProjectKey key = must(co_await rig.control->keys().check("default"));
    if (key.state == state && key.trouble.find(trouble) != std::string::npos) co_return;
  }
}

Task<Sandbox> create_with_secret(Rig& rig) {
  must(co_await rig.set_secret("token", "value", R"({"hosts": ["a.test"]})"));
  const Sandbox sandbox = co_await rig.create({.environment = {{"A", "b"}},
                                               .network = {.open = true},
                                               .durable = false,
                                               .secrets = {must(Attachment::parse("token"))}});
  rig.node.state[sandbox.id] = 42;
  co_return sandbox;
}

Task<void> expect_back(Rig& rig, const Sandbox& sandbox) {
  co_await until_key(rig, "active");
  co_await until([&] { return rig.node.held.contains(sandbox.id); });
  must(co_await rig.find(sandbox));
  EXPECT_EQ(rig.node.state.at(sandbox.id), 42);
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer value");
}

RIG_TEST(Keys, ARevocationCutsEgressFirstLeavesNoCopyAndLosesNothing) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await create_with_secret(rig);
  must(co_await rig.checkpoints().take(rig.project, sandbox.id, Contents::disk));
  const Project other = must(co_await rig.accounts().create_project("other", std::nullopt));
  const Sandbox neighbour = must(co_await rig.sandboxes().create(other.id, {}));
  rig.node.at = [&](const std::string& point) {
    if (point != "before checkpoint") return;
    EXPECT_FALSE(rig.node.enforced.at(sandbox.id).policy.open);
  };

  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "revoked");
  EXPECT_EQ(rig.node.held.size(), 1);
  EXPECT_TRUE(rig.node.held.contains(neighbour.id));
  EXPECT_TRUE(rig.node.kept.empty());
  EXPECT_EQ(rig.node.stored.size(), 2);
  EXPECT_EQ(rig.node.wipes, 1);
  const auto refused = FailsWith(Code::forbidden, "revoked");
  EXPECT_THAT(co_await rig.try_create(), refused);
  EXPECT_THAT(co_await rig.find(sandbox), refused);
  EXPECT_THAT(co_await rig.sandboxes().connect(rig.project, sandbox.id, {}), refused);
  EXPECT_THAT(co_await rig.sandboxes().fork(rig.project, sandbox.id, {}), refused);
  EXPECT_THAT(co_await rig.set_secret("token", "new", "{}"), refused);
  EXPECT_THAT(co_await rig.control->keys().rewrap({}, "default", "local"), refused);
  EXPECT_THAT(co_await rig.desk->access(rig.node.stored.begin()->first), refused);

  // A service that then goes silent has not enabled it, nor has a restart.
  kms->refusal = {Code::unavailable, "no answer"};
  co_await rig.stop();
  co_await rig.start();
  co_await until_key(rig, "revoked");
  co_await rig.two_sweeps();
  kms->refusal.reset();
  co_await expect_back(rig, sandbox);
  EXPECT_TRUE(rig.node.starts.back().rights.policy.open);
  EXPECT_EQ(rig.node.starts.back().environment.at("A"), "b");
}

RIG_TEST(Keys, IfAPauseFailsTheSandboxIsKeptWithoutEgress) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await create_with_secret(rig);
  rig.node.checkpoint_failure = {Code::no_space, "the pool is full"};
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "locking", "the pool is full");
  EXPECT_EQ(rig.node.state.at(sandbox.id), 42);
  EXPECT_FALSE(rig.node.enforced.at(sandbox.id).policy.open);
  EXPECT_EQ(co_await rig.borrow(sandbox), "503 secret-unavailable 1");

  kms->refusal.reset();
  co_await expect_back(rig, sandbox);
  co_await until([&] { return rig.node.enforced.at(sandbox.id).policy.open; });
}

RIG_TEST(Keys, AreNotLockedWhileANodeThatWasNotClearedMayHaveACopy) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await create_with_secret(rig);
  const auto kept =
      must(co_await rig.control->checkpoints().take(rig.project, sandbox.id, Contents::full));
  // As one that has come back since the replica last looked at the nodes.
  const NodeId unseen = NodeId::generate();
  must(co_await rig.control->parts().database->write([&](database::Connection& db) {
    must(database::record_joined(db, unseen, "returned", "key", wall_now()));
    return database::add_copy(db, kept.id, unseen);
  }));
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "locking", "may have some: returned");
}

RIG_TEST(Keys, WhatTheStoreHasLostIsUploadedAgainBeforeItLeavesTheNode) {
  const auto kms = co_await use_key_service(rig);
  for (int count = 0; count < 2; ++count) {
    const Sandbox sandbox = co_await rig.create();
    must(co_await rig.sandboxes().pause(rig.project, sandbox.id, {}));
  }
  co_await until([&] { return rig.node.stored.size() == 2; });
  rig.node.stored.erase(rig.node.stored.begin());
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "revoked");
  EXPECT_TRUE(rig.node.kept.empty());
  EXPECT_EQ(rig.node.stored.size(), 2);
}

RIG_TEST(Keys, AServerThatCannotCheckAnUploadSaysThat) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await rig.create();
  must(co_await rig.sandboxes().pause(rig.project, sandbox.id, {}));
  co_await until([&] { return !rig.node.stored.empty(); });
  co_await rig.two_sweeps();
  co_await rig.stop();
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await rig.start();
  co_await until_key(rig, "locking", "cannot confirm that the object store has");
  EXPECT_EQ(rig.node.kept.size(), 1);
}

RIG_TEST(Keys, ARevocationChangesNeitherTheTimeLeftNorThePolicyThatIsShown) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await rig.create({.timeout = 68s, .network = {.open = true}});
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "revoked");
  EXPECT_TRUE(must(co_await rig.control->networks().policy_of(rig.project, sandbox.id)).open);
  rig.now += 1h;
  kms->refusal.reset();
  co_await until_key(rig, "active");
  co_await until([&] { return rig.node.held.contains(sandbox.id); });
  EXPECT_EQ(must(co_await rig.find(sandbox)).deadline, rig.now + 68s);
}

RIG_TEST(Keys, AKeyIsKeptFreshWhileTheNodeBoots) {
  co_await rig.stop();
  rig.options.key_lifetime = 30ms;
  rig.control = must(co_await Control::open(
      must(co_await database::Database::open(rig.database.location())), rig.fleet, rig.options));
  rig.now += 1h;
  while (must(co_await rig.control->keys().list()).at(0).confirmed_at != rig.now)
    co_await sleep_for(1ms);
}

RIG_TEST(Keys, InAnOutageOnlyASandboxWhoseRightsChangeLosesItsNetworkAndOnlyUntilItEnds) {
  const auto kms = co_await use_key_service(rig);
  must(co_await rig.set_secret("token", "value", R"({"hosts": ["a.test"]})"));
  const egress::HeaderRule rule{{must(egress::HostName::parse("b.test"))}, {{"X", "y"}}};
  const CreateSandbox request{.network = {.open = true, .header_rules = {rule}},
                              .secrets = {must(Attachment::parse("token"))}};
  const Sandbox changed = co_await rig.create(request);
  const Sandbox other = co_await rig.create(request);
  co_await rig.stop();
  kms->refusal = {Code::unavailable, "no answer"};
  co_await rig.start();

  must(co_await rig.control->secrets().replace_attachments(rig.caller(), changed.id, {}));
  EXPECT_FALSE(rig.node.enforced.at(changed.id).policy.open);
  co_await rig.two_sweeps();
  EXPECT_FALSE(rig.node.enforced.contains(other.id));
  EXPECT_EQ(co_await rig.borrow(other), "503 secret-unavailable 1");
  EXPECT_EQ(must(co_await rig.control->secrets().read_log({})).at(0).secret, "token");

  const egress::Policy ceiling{.allow = {must(egress::parse_rule("a.test"))}};
  must(co_await rig.control->networks().set_ceiling("default", ceiling));
  EXPECT_FALSE(rig.node.enforced.at(other.id).policy.open);

  kms->refusal.reset();
  co_await until_key(rig, "active");
  for (const SandboxId& id : {changed.id, other.id}) {
    co_await until([&] { return rig.node.enforced.at(id).policy.open; });
    EXPECT_EQ(rig.node.enforced.at(id).ceiling, ceiling);
  }
  EXPECT_TRUE(rig.node.enforced.at(changed.id).grants.empty());
}

RIG_TEST(Keys, AServerThatStartsWithoutTheKeyKeepsTheDataAndSaysSo) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await create_with_secret(rig);
  co_await rig.stop();
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await rig.start();
  co_await until_key(rig, "locking", "cannot encrypt");
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_EQ(rig.node.kept.size(), 1);
  kms->refusal.reset();
  co_await expect_back(rig, sandbox);
}

RIG_TEST(Keys, NoRetentionRunsOutWhileTheKeyIsRevoked) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await rig.create({.paused_retention = 1h});
  must(co_await rig.sandboxes().pause(rig.project, sandbox.id, {}));
  kms->refusal = {Code::forbidden, "the key is disabled"};
  co_await until_key(rig, "revoked");
  rig.now += 5h;
  co_await rig.two_sweeps();
  kms->refusal.reset();
  co_await until_key(rig, "active");
  const auto detail = must(co_await rig.sandboxes().get(rig.project, sandbox.id));
  EXPECT_TRUE(detail.sandbox.is_paused());
  EXPECT_EQ(detail.sandbox.expires_at, rig.now + 1h);
}

RIG_TEST(Keys, AnOutageBlocksUnwrapsOnceTheCacheHasLapsedAndDestroysNothing) {
  const auto kms = co_await use_key_service(rig);
  const Sandbox sandbox = co_await create_with_secret(rig);
  kms->refusal = {Code::unavailable, "no answer"};
  co_await until_key(rig, "unreachable", "no answer");
  EXPECT_EQ(co_await rig.borrow(sandbox), "Bearer value");

  co_await rig.stop();
  rig.options.key_lifetime = 0s;
  kms->refusal.reset();
  co_await rig.start();
  kms->refusal = {Code::unavailable, "no answer"};
  co_await until_key(rig, "unreachable", "no answer");
  EXPECT_THAT(co_await rig.try_create(), FailsWith(Code::unavailable, "out of reach: no answer"));
  EXPECT_EQ(co_await rig.borrow(sandbox), "503 secret-unavailable 1");
  must(co_await rig.find(sandbox));
  must(co_await rig.sandboxes().pause(rig.project, sandbox.id, {}));
  co_await rig.two_sweeps();
  EXPECT_EQ(rig.node.kept.size(), 1);
  EXPECT_EQ(rig.node.wipes, 0);
}

RIG_TEST(Keys, ANewKeyFileOpensEverythingEvenWhatWasRevokedMeanwhile) {
  co_await rig.stop();
  rig.uploads = true;
  co_await rig.start();
  const Sandbox sandbox = co_await create_with_secret(rig);
  must(co_await rig.control->keys().set_revoked("default", true));
  co_await until_key(rig, "revoked");
  const auto old_file = must(read_file(rig.folder / "key"));
  must(co_await rig.control->keys().rotate_key_file({}));
  const auto new_file = must(read_file(rig.folder / "key"));
  EXPECT_EQ(new_file.size(), old_file.size());
  must(co_await rig.control->keys().set_revoked("default", false));
  co_await expect_back(rig, sandbox);

  must(replace_file(rig.folder / "key", old_file, 0600, Durability::survives_process));
  co_await until_key(rig, "unreachable", "is not the one");
}

RIG_TEST(Keys, AKeyThatCannotWrapIsNotTakenOnAndRevokesNothing) {
  const auto kms = co_await use_key_service(rig);
  auto& keys = rig.control->keys();
  EXPECT_THAT(co_await keys.set_revoked("default", true), FailsWith(Code::conflict, "fake:key"));
  must(co_await keys.rewrap({}, "default", "local"));
  kms->refusal = {Code::forbidden, "access is denied"};
  EXPECT_THAT(co_await keys.rewrap({}, "default", "fake:key"),
              FailsWith(Code::forbidden, "denied"));
  EXPECT_THAT(co_await keys.rewrap({}, "default", "gcp:key"),
              FailsWith(Code::invalid_argument, "aws:KEY"));
  const ProjectKey key = must(co_await keys.check("default"));
  EXPECT_EQ(key.key + " " + key.state, "local active");
}

}  // namespace
}  // namespace airlock::control
