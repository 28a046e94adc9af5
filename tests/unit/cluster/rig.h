#pragma once

#include "base/file.h"
#include "cluster/member.h"
#include "cluster/replica.h"
#include "control/parts.h"
#include "database/database.h"
#include "database/nodes.h"
#include "storage/objects/folder_store.h"
#include "support/async_test.h"
#include "support/fake_node.h"
#include "support/test_database.h"
#include "unit/channel/rig.h"

namespace airlock::cluster {

inline Task<void> until(std::function<bool()> condition) {
  while (!condition()) co_await sleep_for(2ms);
}

inline const std::string token(32, 't');

// All of its sandboxes share one channel, whose guest the test plays.
struct TestNode final : FakeNode {
  TestNode(const Executor& executor, std::map<CheckpointId, int>& store)
      : FakeNode(store), guest(executor) {}

  Task<Result<StreamPtr>> open(SandboxId, node::Use) override { co_return guest.client->open(); }

  Task<Result<void>> carry_on(SandboxId sandbox, Epoch epoch) override {
    if (!std::exchange(drops_a_thaw, false)) co_return co_await FakeNode::carry_on(sandbox, epoch);
    checkpoint_failure.reset();
    co_return fail(Code::unavailable, "it{}", node::out_of_reach);
  }

  Task<Result<void>> set_all_aside() {
    if (is_stuck) co_return fail(Code::internal, "a VM does not end");
    while (!held.empty()) CO_TRY(co_await set_aside(held.begin()->first, 0));
    co_return ok();
  }

  NodeId id = NodeId::generate();
  channel::Rig guest;
  std::optional<Member> member;
  Deadline lease;
  bool is_stuck = false;
  bool drops_a_thaw = false;
};

// Two replicas and two fake nodes, on real links and a real database. The lease is too long to run
// out: a test that wants a node lost records that itself.
struct Rig {
  explicit Rig(const Executor& executor) : a(executor, store), b(executor, store) {}

  Task<void> start() {
    must(replace_file(folder / "key", std::string(64, '1'), 0600, Durability::survives_process));
    must(make_folder(folder / "objects", 0700));
    for (Replica* replica : {&one, &two}) {
      auto listener = must(net::listen_on("127.0.0.1:0"));
      addresses.push_back(listener.address.str());
      const control::Options options{
          .replica = control::Replica{.objects = storage::open_folder_store(folder / "objects", 0),
                                      .secret = token},
          .lifecycle = {.disk_snapshot_every = 0s, .checkpoint_every = 0s},
          .key_file = folder / "key",
          .tick = 50ms,
          .node_tick = 50ms,
          .sweep = 200ms};
      must(co_await replica->start(
          {storage.location(), token, 1h, std::move(listener.socket), options}));
    }
    const auto keys = must(co_await one.control().accounts().bootstrap_shared());
    project = *must(co_await two.control().accounts().authenticate(keys.api_key)).project;
    // `a` is the roomier, and is chosen first.
    b.capacity_mib /= 2;
    for (TestNode* node : {&a, &b}) {
      node->member.emplace(config_for(node->id, token));
      must(co_await node->member->join());
      node->catalogue = &node->member->control().catalogue();
      co_await node->member->serve(*node);
    }
  }

  MemberConfig config_for(const NodeId& id, const std::string& its_token) const {
    auto listener = must(net::listen_on("127.0.0.1:0"));
    return {id,
            "n" + id.str(),
            must(net::make_key_pair()),
            its_token,
            addresses,
            fmt::format(":{}", listener.address.port),
            std::move(listener.socket)};
  }

  static Task<void> keep_lease(TestNode& node) {
    const Lessee lessee{node, [&node](Deadline end) { node.lease = end; },
                        [&node] { return node.set_all_aside(); }};
    must(co_await node.member->keep_lease(lessee));
  }

  Task<void> until_both_have(size_t ready_nodes) {
    for (Replica* replica : {&one, &two}) {
      co_await until([&] { return replica->control().parts().fleet.all().size() == ready_nodes; });
    }
  }

  Task<void> stop() {
    for (TestNode* node : {&a, &b}) {
      node->make_calls_wait(false);
      if (node->member) co_await node->member->stop();
    }
    co_await one.stop();
    co_await two.stop();
  }

  Task<Sandbox> create(Replica& by) {
    co_return must(co_await by.control().sandboxes().create(project, {}));
  }

  Task<Sandbox> until_record(SandboxId id, std::function<bool(const SandboxDetail&)> condition) {
    for (;; co_await sleep_for(2ms)) {
      const auto detail = must(co_await two.control().sandboxes().get(project, id));
      if (condition(detail)) co_return detail.sandbox;
    }
  }

  Task<void> lose(const TestNode& node) {
    must(co_await one.control().parts().database->write([&](database::Connection& db) {
      return database::record_lost(db, node.id, must(database::find_node(db, node.id))->beat);
    }));
  }

  TemporaryFolder folder;
  TestDatabase storage;
  std::map<CheckpointId, int> store;
  std::vector<std::string> addresses;
  Replica one;
  Replica two;
  TestNode a;
  TestNode b;
  ProjectId project = ProjectId::generate();
};

inline Task<void> with_rig(Task<void> (*test)(Rig&)) {
  Rig rig(co_await this_executor);
  const auto body = [&]() -> Task<void> {
    co_await rig.until_both_have(2);
    co_await race(test(rig), rig.a.guest.guest());
  };
  const auto run = [&]() -> Task<void> {
    co_await rig.start();
    co_await race(body(), both(Rig::keep_lease(rig.a), Rig::keep_lease(rig.b)));
  };
  try {
    co_await fail_if_hung(run());
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  co_await rig.stop();
}

}  // namespace airlock::cluster

#define CLUSTER_TEST(name)                                 \
  static Task<void> name##_body(Rig& rig);                 \
  TEST(Cluster, name) { run_loop(with_rig(name##_body)); } \
  static Task<void> name##_body(Rig& rig)
