// Engines differ in the SQL that they take, so every query is run at least once on each.

#include "database/accounts.h"
#include "database/archives.h"
#include "database/builds.h"
#include "database/census.h"
#include "database/checkpoints.h"
#include "database/copies.h"
#include "database/inheritance.h"
#include "database/keys.h"
#include "database/migrations.h"
#include "database/networks.h"
#include "database/nodes.h"
#include "database/quotas.h"
#include "database/replicas.h"
#include "database/secret_uses.h"
#include "database/secrets.h"
#include "database/snapshots.h"
#include "database/templates.h"
#include "support/test_database.h"

namespace airlock::database {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Queries : public testing::Test {
 protected:
  void SetUp() override {
    must(migrate(db, schema()));
    sandbox.node = node;
    must(insert_project(db, project));
    must(insert_sandbox(db, sandbox, {{"k", "v"}}, {}, std::nullopt));
    must(record_running(db, sandbox.id, now));
    must(insert_checkpoint(db, checkpoint));
    must(record_taken(db, checkpoint, RuntimeId::generate(), "machine"));
  }

  TestDatabase database;
  std::unique_ptr<Connection> connection = database.connect();
  Connection& db = *connection;
  const WallTime now = from_unix_ms(1'800'000'000'000);
  const NodeId node = NodeId::generate();
  const Project project{ProjectId::generate(), "one", "acme", now};
  Sandbox sandbox{SandboxId::generate(), project.id, TemplateId::generate(), {2, 1024, 4096}};
  const Checkpoint checkpoint{.id = CheckpointId::generate(),
                              .project = project.id,
                              .sandbox = sandbox.id,
                              .added_bytes = uint64_t{5} << 30};
};

TEST_F(Queries, ForACensus) {
  EXPECT_EQ(must(take_census(db)).running, 1);
  sandbox.wanted = Wanted::paused;
  sandbox.state = SandboxState::paused;
  sandbox.head = checkpoint.id;
  must(update_sandbox(db, sandbox, "", now));
  const Census census = must(take_census(db));
  EXPECT_EQ(std::tuple(census.running, census.paused, census.in_between), std::tuple(0, 1, 0));
  EXPECT_EQ(census.checkpoint_bytes, int64_t{5} << 30);
  EXPECT_EQ(census.awaiting_upload, 1);
  EXPECT_EQ(census.awaiting_since, checkpoint.taken_at);
}

TEST_F(Queries, OnAccountsAndKeys) {
  const ApiKey key{ApiKeyId::generate()};
  must(insert_api_key(db, project.id, key, "secret"));
  EXPECT_THAT(must(list_api_keys(db, project.id)), SizeIs(1));
  must(delete_api_key(db, key.id));
  EXPECT_THAT(must(list_api_keys(db, std::nullopt)), IsEmpty());
  must(replace_admin_key(db, "admin", now));
  EXPECT_TRUE(must(find_caller(db, "admin"))->is_admin());
  must(set_durability(db, project.id, false));
  EXPECT_EQ(must(list_projects(db)).at(0).durable, false);

  EXPECT_FALSE(must(has_wrapped_keys(db)));
  must(write_wrapped_key(db, project.id, {"wrapped", "local"}));
  must(set_key_disabled(db, project.id, true));
  EXPECT_TRUE(must(find_wrapped_key(db, project.id))->disabled);
  must(record_revoked(db, project.id, now));
  EXPECT_THAT(must(list_revoked_projects(db)), ElementsAre(project.id));
  must(record_enabled(db, project.id, now + 1s));
  EXPECT_THAT(must(list_revoked_projects(db)), IsEmpty());
}

TEST_F(Queries, OnSandboxesAndCheckpoints) {
  must(write_setup(db, sandbox.id, {.user = "someone"}));
  EXPECT_EQ(must(read_setup(db, sandbox.id)).user, "someone");
  EXPECT_THAT(must(list_unended_of(db, project.id)), SizeIs(1));
  EXPECT_THAT(must(list_sandboxes(db, project.id, {{.state = SandboxState::paused}, {}, {}, 9})),
              IsEmpty());
  EXPECT_FALSE(must(find_companion(db, sandbox.id)));
  EXPECT_THAT(must(list_unclaimed_builders(db)), IsEmpty());

  must(make_durable(db, checkpoint.id));
  must(want_uploaded_again(db, checkpoint.id));
  EXPECT_TRUE(must(find_checkpoint(db, checkpoint.id))->durable);
  EXPECT_FALSE(must(uploaded_bytes(db, checkpoint.id)));
  EXPECT_THAT(must(list_history(db, sandbox.id)), SizeIs(1));
  EXPECT_THAT(must(list_runtimes_in_use(db)), SizeIs(1));
  EXPECT_THAT(must(list_unclaimed_drafts(db)), IsEmpty());
  must(drop_from_history(db, checkpoint.id));
  EXPECT_THAT(must(list_unused_checkpoints(db)), ElementsAre(checkpoint.id));

  must(add_copy(db, checkpoint.id, node));
  must(mark_deleting(db, checkpoint.id));
  must(erase_removed_checkpoints(db));
  EXPECT_THAT(must(list_doomed_copies(db, node)), ElementsAre(checkpoint.id));
  must(erase_copy(db, checkpoint.id, node));
  must(erase_removed_checkpoints(db));
  EXPECT_THAT(must(list_checkpoints_of(db, project.id)), IsEmpty());
  must(erase_sandbox(db, sandbox.id));
}

TEST_F(Queries, OnAPageOfSandboxes) {
  Sandbox child{SandboxId::generate(), project.id, sandbox.template_id};
  child.born_from = checkpoint.id;
  const std::vector page = {child, sandbox, {SandboxId::generate(), project.id, child.template_id}};
  EXPECT_THAT(must(read_metadata(db, page)), ElementsAre(IsEmpty(), SizeIs(1), IsEmpty()));
  EXPECT_THAT(must(list_restorable(db, page)), ElementsAre(SizeIs(1), SizeIs(1), IsEmpty()));
}

TEST_F(Queries, OnSnapshots) {
  const Snapshot snapshot{TemplateId::generate(), project.id, "kept", checkpoint.id, sandbox.id};
  must(write_snapshot(db, snapshot, {{"A", "1"}}, {}));
  EXPECT_EQ(must(find_snapshot(db, project.id, "kept"))->id, snapshot.id);
  EXPECT_THAT(must(list_snapshots(db, project.id, {.sandbox = sandbox.id, .limit = 9})), SizeIs(1));
  Template made{snapshot.id};
  must(read_inheritance(db, snapshot.id, made));
  EXPECT_EQ(made.environment.at("A"), "1");
}

TEST_F(Queries, OnTemplatesAndBuilds) {
  const TemplateRecord record{TemplateId::generate(), project.id, "web", now};
  Build build{BuildId::generate(), record.id, BuildStatus::building};
  must(insert_template(db, record));
  must(insert_build(db, build));
  must(count_spawn(db, record.id, now));
  EXPECT_EQ(must(find_template(db, project.id, "web"))->spawns, 1);
  EXPECT_THAT(must(list_templates(db, project.id, std::nullopt, 9)), SizeIs(1));

  must(update_build(db, build));
  must(append_log(db, build.id, {{now, LogLevel::info, "1", "line"}}));
  EXPECT_THAT(must(read_log(db, build.id, 0, 9)), SizeIs(1));
  must(write_inheritance(db, build.id, {{"A", "1"}}, {}));
  Template made{record.id};
  must(read_inheritance(db, build.id, made));
  must(write_sized(db, build.id, {2, 1024}, checkpoint.id, now));
  must(write_tag(db, record.id, {"v1", build.id, now}));
  EXPECT_TRUE(must(find_tag(db, record.id, "v1")));
  must(fail_unfinished_builds(db, "cut off", now));
  EXPECT_EQ(must(find_build(db, build.id))->status, BuildStatus::error);
  must(erase_tag(db, record.id, "v1"));
  EXPECT_THAT(must(list_tags(db, record.id)), IsEmpty());
  must(release_untagged(db, record.id));
  EXPECT_FALSE(must(find_sized(db, build.id, {2, 1024})));

  must(write_cached(db, project.id, "step", checkpoint.id, now));
  must(expire_builds(db, now));
  EXPECT_EQ(must(find_cached(db, project.id, "step")), checkpoint.id);
  EXPECT_EQ(must(clear_cache(db, project.id)), 1);
  must(erase_template(db, record.id));
  EXPECT_THAT(must(list_builds(db, record.id, 9)), IsEmpty());
}

TEST_F(Queries, OnNetworks) {
  must(write_policy(db, sandbox.id, {}));
  must(write_policy(db, sandbox.id, {}));
  must(write_ceiling(db, project.id, egress::Policy()));
  EXPECT_TRUE(must(read_ceiling(db, project.id)));
  must(raise_revision(db, sandbox.id));
  must(read_policy(db, sandbox.id));
  const uint64_t revision = must(read_rights(db, sandbox.id)).revision;
  EXPECT_EQ(must(list_rights_revisions(db, node)).at(sandbox.id), revision);
  EXPECT_LT(must(read_stand_in_rights(db, sandbox.id)).revision, revision);
  must(add_decisions(db, sandbox.id, {{.allowed = true}, {.path = "/\xff"}}));
  EXPECT_THAT(must(read_audit(db, project.id, {})), SizeIs(2));
  EXPECT_EQ(must(read_audit(db, project.id, {sandbox.id, true})).at(0).decision.path, "/\xff");
}

TEST_F(Queries, OnSecrets) {
  const Owners owners = must(owners_around(db, sandbox.id));
  Secret secret{SecretId::generate(), owners.at(1), "token", "token", "", 1};
  secret.terms.kind = SecretKind::header;
  must(write_secret(db, secret, "value", 1));
  EXPECT_THAT(must(read_values(db, secret)), ElementsAre("value"));
  EXPECT_TRUE(must(find_secret(db, secret.owner, secret.public_id())));
  EXPECT_TRUE(must(find_narrowest(db, owners, "token")));
  EXPECT_THAT(must(list_secrets(db, secret.owner)), SizeIs(1));
  must(write_attachments(db, sandbox.id, {must(Attachment::parse("token"))}));
  EXPECT_THAT(must(read_usable(db, sandbox.id)), SizeIs(1));
  const egress::HeaderRule rule{{must(egress::HostName::parse("a.test"))},
                                {{"K", "${e2b.secrets.absent}"}}};
  EXPECT_THAT(must(read_grants(db, sandbox.id, {.header_rules = {rule}})).referenced, IsEmpty());

  const Meter meter{secret.id, "1/s", "counted"};
  must(write_window(db, meter, {now, 7}));
  EXPECT_EQ(must(read_window(db, meter))->uses, 7);
  must(add_to_secret_log(db, {.project = project.id.str(), .sandbox = sandbox.id.str()}));
  EXPECT_THAT(must(read_secret_log(db, {})), SizeIs(1));
  EXPECT_THAT(must(read_secret_log(db, {.sandbox = sandbox.id})), SizeIs(1));
  EXPECT_THAT(must(read_secret_log(db, {project.id, {}, true, ListOrder::oldest_first})),
              IsEmpty());
  must(erase_secret(db, secret.id));
  EXPECT_EQ(must(count_secrets(db, secret.owner)), 0);
}

TEST_F(Queries, OnNodes) {
  must(record_joined(db, node, "name", "key", now));
  EXPECT_THAT(record_joined(db, node, "name", "other", now), FailsWith(Code::forbidden, "key"));
  EXPECT_EQ(must(renew_lease(db, node, {}, 20s, now)).lease, 20s);
  must(set_draining(db, node, true));
  EXPECT_TRUE(must(list_nodes(db)).at(0).draining);
  must(add_copy(db, checkpoint.id, node));
  EXPECT_THAT(must(read_whereabouts(db, checkpoint.id)).holders, ElementsAre(node));
  EXPECT_THAT(must(list_placed_on(db, node)), SizeIs(1));
  EXPECT_THAT(must(list_unsettled(db)), IsEmpty());
  EXPECT_EQ(must(count_moving_from(db, node)), 0);

  EXPECT_TRUE(must(record_lost(db, node, 1)));
  EXPECT_THAT(must(list_unsettled(db)), SizeIs(1));
  EXPECT_THAT(must(list_holders(db, project.id)),
              ElementsAre(testing::FieldsAre(node, "name", true)));
  EXPECT_EQ(must(renew_lease(db, node, {}, 20s, now)).fence, 1);
  must(erase_node(db, node));
  EXPECT_TRUE(must(is_vacant(db, node)));
}

TEST_F(Queries, ALongerLeaseCountsUntilItHasRunOut) {
  must(record_joined(db, node, "name", "key", now));
  const auto renew = [&](std::chrono::milliseconds lease, std::chrono::milliseconds after) {
    EXPECT_EQ(must(renew_lease(db, node, {}, lease, now + after)).lease, lease);
    return must(find_node(db, node))->lease;
  };
  EXPECT_EQ(renew(1h, 0s), 1h);
  EXPECT_EQ(renew(20s, 10min), 50min);
  EXPECT_EQ(renew(20s, 9min), 50min);
  EXPECT_EQ(renew(20s, 59min), 20s);
  EXPECT_EQ(renew(20s, 0s), 20s);
}

TEST_F(Queries, ATemplateThatIsBeingUploadedIsNotCollectedForANewerOne) {
  const ArchiveName slow{CheckpointId::generate()};
  const auto is_kept_beside_one_begun = [&](std::chrono::milliseconds later) {
    must(begin_archive(db, {CheckpointId::generate()}, std::nullopt, now + later));
    must(collect_garbage(db, {}));
    return must(uploaded_bytes(db, slow.id)).has_value();
  };
  must(begin_archive(db, slow, std::nullopt, now));
  EXPECT_TRUE(is_kept_beside_one_begun(1min));
  EXPECT_FALSE(is_kept_beside_one_begun(25h));
}

TEST_F(Queries, OnReplicas) {
  const ReplicaId one = ReplicaId::generate();
  const ReplicaId other = ReplicaId::generate();
  must(record_heartbeat(db, one));
  must(record_heartbeat(db, one));
  EXPECT_TRUE(must(take_claim(db, "work", one)));
  EXPECT_FALSE(must(take_claim(db, "work", other)));
  EXPECT_EQ(must(read_heartbeats(db)).at(one), 1);
  must(erase_replica(db, one, 1));
  EXPECT_TRUE(must(take_claim(db, "work", other)));
  must(release_claim(db, "work", other));
  const Update grow = [](const auto& present) { return present.value_or("") + "x"; };
  must(update_shared_value(db, "name", grow));
  EXPECT_EQ(update_shared_value(db, "name", grow), "xx");
}

TEST_F(Queries, OnQuotas) {
  must(write_quota(db, project.id, {.sandboxes = 1, .creates_per_second = 1}));
  EXPECT_EQ(must(read_usage(db, project.id)).memory_mib, 1024);
  EXPECT_EQ(must(read_stored_mib(db, project.id)), 5120);
  must(charge_create(db, project.id, now));
  EXPECT_THAT(charge_forks(db, project.id, 1, now), FailsWith(Code::exhausted, ""));
}

TEST_F(Queries, StorageIsFreeOnceNothingUsesItThoughItIsNotRemovedYet) {
  must(write_quota(db, project.id, {.storage_mib = 5120}));
  Sandbox fork{SandboxId::generate(), project.id, sandbox.template_id};
  fork.access_token = "its own";
  fork.born_from = checkpoint.id;
  must(insert_sandbox(db, fork, {}, {}, std::nullopt));
  const auto kill = [&](const Sandbox& killed) {
    must(want_gone(db, killed.id, "it was killed", now));
    must(record_ended(db, killed.id, now));
  };
  kill(sandbox);
  EXPECT_THAT(check_storage_quota(db, project.id), FailsWith(Code::exhausted, "take 5120"));
  kill(fork);
  EXPECT_EQ(must(read_stored_mib(db, project.id)), 0);
  EXPECT_TRUE(check_storage_quota(db, project.id));
}

}  // namespace
}  // namespace airlock::database
