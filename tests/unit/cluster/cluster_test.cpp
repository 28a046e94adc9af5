#include "database/checkpoints.h"
#include "net/bytes_reader.h"
#include "unit/cluster/rig.h"

namespace airlock::cluster {
namespace {

using channel::FrameKind;

using testing::HasSubstr;
using testing::IsEmpty;

auto runs_on(const TestNode& node) {
  return [id = node.id](const SandboxDetail& detail) {
    return detail.sandbox.is_running() && detail.sandbox.node == id;
  };
}

CLUSTER_TEST(EitherReplicaServesASandboxAndTwoAtOnceResumeItOnce) {
  const std::string odd("a\0\xff\"\n", 5);
  const auto made =
      must(co_await rig.one.control().sandboxes().create(rig.project, {.network = {.open = true}}));
  EXPECT_TRUE(rig.a.starts.at(0).rights.policy.open);
  rig.a.state[made.id] = 7;
  rig.a.checkpoint_failure = Error{Code::no_space, odd};
  // By the replica that is on duty, which might else take up the wish and meet the failure itself.
  EXPECT_THAT(co_await rig.one.control().sandboxes().pause(rig.project, made.id, {}),
              FailsWith(Code::no_space, odd));
  rig.a.checkpoint_failure.reset();
  must(co_await rig.two.control().sandboxes().pause(rig.project, made.id, {}));
  EXPECT_THAT(rig.a.held, IsEmpty());

  const auto resume = [&](Replica& by) -> Task<void> {
    must(co_await by.control().sandboxes().connect(rig.project, made.id, {}));
  };
  co_await both(resume(rig.one), resume(rig.two));
  EXPECT_EQ(rig.a.starts.size() + rig.b.starts.size(), 2);
  EXPECT_EQ(rig.a.state.at(made.id), 7);
  must(co_await rig.one.control().sandboxes().kill(rig.project, made.id));
  co_await until([&] { return rig.a.held.empty() && rig.a.kept.empty(); });
}

CLUSTER_TEST(ACreateThatOneNodeRefusesGoesToTheNext) {
  rig.a.start_failure = Error{Code::exhausted, "a is full"};
  EXPECT_EQ((co_await rig.create(rig.one)).node, rig.b.id);
  rig.b.start_failure = Error{Code::exhausted, "b is full"};
  EXPECT_THAT(co_await rig.one.control().sandboxes().create(rig.project, {}),
              FailsWith(Code::exhausted, "is full"));
}

CLUSTER_TEST(ADrainMovesSandboxesWithTheirStateEvenIfTheyAreNotDurable) {
  const auto made =
      must(co_await rig.one.control().sandboxes().create(rig.project, {.durable = false}));
  rig.a.state[made.id] = 7;
  must(co_await rig.a.member->leave());
  co_await rig.until_record(made.id, runs_on(rig.b));
  EXPECT_EQ(rig.b.state.at(made.id), 7);
  EXPECT_EQ(rig.b.starts.at(0).origin.value().contents, Contents::full);
  EXPECT_THAT(rig.a.held, IsEmpty());
}

CLUSTER_TEST(ADrainedNodeIsListedAsEmptyWhateverItLastReported) {
  const NodeId id = NodeId::generate();
  must(co_await rig.one.control().parts().database->write([&](database::Connection& db) {
    must(database::record_joined(db, id, "0-first", "key", wall_now()));
    const Renewal renewal{.status = {.sandboxes = 1}, .cleared_for = 0};
    must(database::renew_lease(db, id, renewal, 1h, wall_now()));
    return database::set_draining(db, id, true);
  }));
  const auto listed = must(co_await rig.one.control().nodes().list()).at(0);
  EXPECT_EQ(listed.state, "drained");
  EXPECT_EQ(listed.status.sandboxes, 0);
}

CLUSTER_TEST(ADrainThatIsLiftedMovesNothingThoughTheReplicasHaveNotSeenThatYet) {
  const auto set_draining = [&](bool draining) -> Task<void> {
    must(co_await rig.one.control().parts().database->write(
        [&](database::Connection& db) { return database::set_draining(db, rig.a.id, draining); }));
  };
  const auto until_both_see = [&](bool draining) -> Task<void> {
    for (Replica* replica : {&rig.one, &rig.two}) {
      co_await until(
          [&] { return replica->control().parts().fleet.is_draining(rig.a.id) == draining; });
    }
  };
  const auto drain_during_the_start = [&]() -> Task<void> {
    co_await until([&] { return !rig.a.starts.empty(); });
    co_await set_draining(true);
    co_await until_both_see(true);
    co_await set_draining(false);
    rig.a.make_calls_wait(false);
  };
  rig.a.make_calls_wait(true);
  std::optional<Sandbox> made;
  co_await both(store(rig.create(rig.one), made), drain_during_the_start());
  co_await until_both_see(false);

  const auto now = must(co_await rig.one.control().sandboxes().get(rig.project, made->id)).sandbox;
  EXPECT_TRUE(now.is_running());
  EXPECT_EQ(now.epoch, made->epoch);
}

CLUSTER_TEST(TheEvictionOfAnEarlierVmDoesNotMoveTheNext) {
  const auto made = co_await rig.create(rig.one);
  control::Reconciler& reconciler = *rig.one.control().parts().reconciler;
  reconciler.notice(made.id, {.vm = VmReport::alive, .vm_epoch = made.epoch - 1, .evicted = true});
  const auto after =
      must(co_await reconciler.reconcile(made.id, {.vm = VmReport::alive, .vm_epoch = made.epoch}));
  EXPECT_EQ(after.value().epoch, made.epoch);
}

CLUSTER_TEST(ALostNodesSandboxComesBackFromItsUploadAndTheLoserIsFenced) {
  const auto made = co_await rig.create(rig.one);
  rig.a.state[made.id] = 7;
  const auto kept =
      must(co_await rig.one.control().checkpoints().take(rig.project, made.id, Contents::full));
  co_await rig.until_record(
      made.id, [](const auto& detail) { return detail.uploaded_state_at.has_value(); });
  rig.a.state[made.id] = 8;
  rig.a.is_stuck = true;
  co_await rig.lose(rig.a);

  const auto back = co_await rig.until_record(made.id, runs_on(rig.b));
  EXPECT_EQ(rig.b.state.at(made.id), 7);
  EXPECT_THAT(back.crashes.last_reason, HasSubstr("after " + to_rfc3339(kept.taken_at)));
  RemoteControl& control = rig.a.member->control();
  EXPECT_THAT(co_await control.confirm(made.id, made.epoch), FailsWith(Code::gone, "epoch"));
  EXPECT_THAT(co_await control.catalogue().complete({kept.id, kept.project}, {}, 1),
              FailsWith(Code::forbidden, "lost"));

  // News makes it renew. It gets no lease while it has the old copy.
  const Deadline old_lease = rig.a.lease;
  rig.a.is_stuck = false;
  while (rig.a.held.size() < 2)
    rig.a.held.emplace(SandboxId::generate(), node::HeldSandbox{made.id});
  co_await until([&] { return rig.a.lease > old_lease; });
  EXPECT_THAT(rig.a.aside, testing::Contains(made.id));
  EXPECT_THAT(rig.a.held, IsEmpty());
}

CLUSTER_TEST(CheckpointsThatARecoveryHasPassedOverLeaveTheHistory) {
  const auto made = co_await rig.create(rig.one);
  auto& checkpoints = rig.one.control().checkpoints();
  const auto kept = must(co_await checkpoints.take(rig.project, made.id, Contents::full));
  co_await rig.until_record(
      made.id, [](const auto& detail) { return detail.uploaded_state_at.has_value(); });
  const Checkpoint later{CheckpointId::generate(), rig.project, made.id};
  const auto database = rig.one.control().parts().database;
  must(co_await database->write([&](database::Connection& db) {
    must(database::insert_checkpoint(db, later));
    return database::record_taken(db, later, std::nullopt, "");
  }));
  rig.a.is_stuck = true;
  co_await rig.lose(rig.a);
  co_await rig.until_record(made.id, runs_on(rig.b));
  const auto history = must(co_await database->read(
      [&](database::Connection& db) { return database::list_history(db, made.id); }));
  EXPECT_THAT(history, testing::ElementsAre(testing::Field(&Checkpoint::id, kept.id)));
}

CLUSTER_TEST(APauseThatLosesItsNodeMidwayIsSeenThrough) {
  const auto made = co_await rig.create(rig.one);
  rig.a.checkpoint_failure = Error{Code::unavailable, "the reply was lost"};
  rig.a.drops_a_thaw = true;
  std::ignore = co_await rig.one.control().sandboxes().pause(rig.project, made.id, {});
  co_await rig.until_record(
      made.id, [](const auto& detail) { return detail.sandbox.state == SandboxState::paused; });
}

ASYNC_TEST(Roster, GivesTheLastNodesTheirTimeWhenAPartitionHeals) {
  constexpr auto lease = 500ms;
  const TestDatabase storage;
  const auto database = must(co_await database::Database::open(storage.location()));
  Roster roster(database, ReplicaId::generate(), lease,
                [](const NodeId& id, Dialer::Locate locate) {
                  return remote_node(id, net::TlsTrust(), std::move(locate));
                });
  const std::array nodes = {NodeId::generate(), NodeId::generate()};
  for (const NodeId& id : nodes) {
    must(co_await database->write(
        [&](auto& db) { return database::record_joined(db, id, "n", "", wall_now()); }));
    must(co_await roster.renew(id, {.cleared_for = 0}));
  }
  must(co_await roster.look());
  while (!must(co_await roster.status()).unready) must(co_await roster.look());
  must(co_await roster.renew(nodes[0], {}));
  const Deadline healed = steady_now();
  while (roster.all().size() == 2) {
    must(co_await roster.renew(nodes[0], {}));
    must(co_await roster.look());
  }
  EXPECT_GT(steady_now() - healed, lease);
  EXPECT_THAT(roster.all(), testing::ElementsAre(nodes[0]));
}

CLUSTER_TEST(AManifestThatArrivesAfterItsArchiveWasCollectedIsRemoved) {
  const ArchiveName late{CheckpointId::generate(), rig.project};
  EXPECT_THAT(co_await rig.a.catalogue->complete(late, {}, 1),
              FailsWith(Code::not_found, "deleted while"));
  co_await until([&] {
    return std::ranges::count(rig.a.removed_objects, late.manifest_key()) +
               std::ranges::count(rig.b.removed_objects, late.manifest_key()) >
           0;
  });
}

CLUSTER_TEST(ANodeGetsKeysAndSecretsOnlyForItsOwnSandboxes) {
  const auto made = co_await rig.create(rig.one);
  const auto kept =
      must(co_await rig.one.control().checkpoints().take(rig.project, made.id, Contents::disk));
  co_await rig.until_record(
      made.id, [](const auto& detail) { return detail.uploaded_state_at.has_value(); });
  EXPECT_EQ(must(co_await rig.a.catalogue->access(kept.id)).keys.project.size(), 32);
  EXPECT_THAT(co_await rig.b.catalogue->access(kept.id),
              FailsWith(Code::forbidden, "not been given"));

  const egress::SecretRequest request{must(egress::HostName::parse("a.test")), 443, true, "GET",
                                      "/"};
  EXPECT_FALSE((co_await rig.a.member->control().lend_secrets(made.id, request)).refusal);
  EXPECT_THAT(
      (co_await rig.b.member->control().lend_secrets(made.id, request)).refusal.value().explanation,
      HasSubstr("not placed on this node"));
}

CLUSTER_TEST(JoiningTakesTheTokenAndTheKeyThatTheIdFirstHad) {
  Member stranger(rig.config_for(NodeId::generate(), std::string(32, 'x')));
  EXPECT_THAT(co_await stranger.join(), FailsWith(Code::unauthenticated, "token"));
  Member double_of_a(rig.config_for(rig.a.id, token));
  EXPECT_THAT(co_await double_of_a.join(), FailsWith(Code::unauthenticated, "another key"));
}

CLUSTER_TEST(AQuotaHoldsAcrossReplicasAndCountsNoPausedSandbox) {
  must(co_await rig.one.control().accounts().set_quota("default", {.sandboxes = 1}));
  const auto first = co_await rig.create(rig.one);
  auto& sandboxes = rig.two.control().sandboxes();
  const auto over = FailsWith(Code::exhausted, "quota is 1 running");
  EXPECT_THAT(co_await sandboxes.create(rig.project, {}), over);
  EXPECT_THAT(co_await sandboxes.fork(rig.project, first.id, {}), over);
  EXPECT_THAT(rig.a.kept, IsEmpty());
  must(co_await sandboxes.pause(rig.project, first.id, {}));
  co_await rig.create(rig.two);
  EXPECT_THAT(co_await sandboxes.connect(rig.project, first.id, {}), over);
}

CLUSTER_TEST(AForkIsNotRefusedForTheStorageOfItsOwnCheckpoint) {
  must(co_await rig.one.control().accounts().set_quota("default", {.storage_mib = 1}));
  rig.a.added_bytes = 7 * MiB;
  const auto source = co_await rig.create(rig.one);
  auto& sandboxes = rig.one.control().sandboxes();
  EXPECT_TRUE(must(co_await sandboxes.fork(rig.project, source.id, {})).at(0));
  const auto over = FailsWith(Code::exhausted, "take 7 MiB");
  EXPECT_THAT(co_await sandboxes.fork(rig.project, source.id, {}), over);
  EXPECT_THAT(co_await sandboxes.create(rig.project, {}), over);
}

CLUSTER_TEST(AProjectAndItsKeysStateAreKnownToTheOtherReplica) {
  must(co_await rig.one.control().accounts().create_project("new", std::nullopt));
  const auto key = must(co_await rig.one.control().accounts().create_key("new", ""));
  const auto project = *must(co_await rig.two.control().accounts().authenticate(key.key)).project;
  must(co_await rig.two.control().sandboxes().create(project, {.environment = {{"A", "b"}}}));
  must(co_await rig.one.control().keys().set_revoked("new", true));
  co_await until([&] { return rig.a.held.empty() && rig.a.kept.empty() && !rig.store.empty(); });
  EXPECT_NE(must(co_await rig.two.control().keys().check("new")).state, "active");
}

CLUSTER_TEST(AGuestsCallIsCarriedBothWaysAndItsEndHasItsReason) {
  const auto made = co_await rig.create(rig.one);
  const auto call = must(co_await rig.two.control().sandboxes().open(made.id, node::Use::access));
  const std::string sent = random_bytes(3 * MiB);
  std::string got;
  StreamPtr guest;
  const auto send = [&]() -> Task<void> {
    must(co_await call->send(FrameKind::data, sent));
    call->finish();
  };
  const auto receive = [&]() -> Task<void> {
    guest = co_await rig.a.guest.calls.pop();
    while (const auto frame = must(co_await guest->receive())) got += frame->payload;
  };
  co_await both(send(), receive());
  EXPECT_TRUE(got == sent);

  must(co_await guest->send(FrameKind::message, "reply"));
  EXPECT_EQ(must(co_await call->receive()).value().payload, "reply");
  rig.a.guest.client->close("it was killed");
  EXPECT_THAT(co_await call->receive(), FailsWith(Code::gone, "it was killed"));
}

CLUSTER_TEST(WhatIsUploadedForABuildToOneReplicaIsReadByTheOther) {
  const control::UploadName name{rig.project, "Files"};
  const auto& ours = rig.one.control().builds().uploads();
  const auto& theirs = rig.two.control().builds().uploads();
  EXPECT_FALSE(co_await theirs.has(name));
  must(ours.check_permit(name, theirs.permit(name, wall_now()), wall_now()));
  const std::string sent = random_bytes(9 * MiB);
  net::BytesReader contents(sent, 1 * MiB);
  must(co_await ours.put(name, contents));
  must(co_await ours.expire());

  std::string got;
  const auto reader = must(co_await theirs.open(name));
  for (std::string_view piece; !(piece = must(co_await reader->read())).empty();) got += piece;
  EXPECT_TRUE(got == sent);
  must(co_await theirs.clear(rig.project));
  EXPECT_FALSE(co_await ours.has(name));
}

}  // namespace
}  // namespace airlock::cluster
