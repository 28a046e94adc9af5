#pragma once

#include <functional>
#include <map>

#include "base/on_exit.h"
#include "control/control.h"
#include "control/desk.h"
#include "control/fleet.h"
#include "database/database.h"
#include "support/async_test.h"
#include "support/fake_node.h"
#include "support/test_database.h"

namespace airlock::control {

// What kill -9 would leave: the database's files as they are, and what the node has.
struct Wreck {
  std::string point;
  std::string file;
  std::string log;
  std::map<SandboxId, node::HeldSandbox> held;
  std::map<SandboxId, int> state;
  std::map<CheckpointId, int> kept;
};

inline Task<void> until(std::function<bool()> condition) {
  while (!condition()) co_await sleep_for(1ms);
}

// A control plane on a real database, with a fake node and a clock that the test moves.
struct Rig {
  Task<void> start() {
    control = must(co_await Control::open(
        must(co_await database::Database::open(database.location())), fleet, options));
    desk = control->desk_for(local_node());
    if (uploads) node.catalogue = desk.get();
    keys = must(co_await control->accounts().bootstrap(keys));
    project = *must(co_await control->accounts().authenticate(keys.api_key)).project;
    must(co_await control->start());
  }

  Task<void> stop() {
    co_await control->shutdown();
    control.reset();
  }

  // One for each point of the node's calls that the work passes.
  Task<std::vector<Wreck>> wrecks_of(Task<void> work) {
    std::vector<Wreck> wrecks;
    node.at = [&](const std::string& point) {
      wrecks.push_back({point, must(read_file(database.location(), 16 * MiB)),
                        must(read_file(database.location() + "-wal", 16 * MiB)), node.held,
                        node.state, node.kept});
    };
    const OnExit unhook([&] { node.at = [](const std::string&) {}; });
    co_await std::move(work);
    co_return wrecks;
  }

  Task<void> start_from(const Wreck& wreck) {
    co_await stop();
    must(replace_file(database.location(), wreck.file, 0600, Durability::survives_process));
    must(replace_file(database.location() + "-wal", wreck.log, 0600, Durability::survives_process));
    node.held = wreck.held;
    node.state = wreck.state;
    node.kept = wreck.kept;
    node.frozen.clear();
    co_await start();
  }

  Checkpoints& checkpoints() const { return control->checkpoints(); }
  Sandboxes& sandboxes() const { return control->sandboxes(); }
  Accounts& accounts() const { return control->accounts(); }

  Task<Result<Sandbox>> try_create(CreateSandbox request = {}) const {
    return sandboxes().create(project, std::move(request));
  }
  Task<Sandbox> create(CreateSandbox request = {}) const {
    co_return must(co_await try_create(std::move(request)));
  }
  Task<Result<Sandbox>> find(const Sandbox& sandbox) const {
    return sandboxes().find(project, sandbox.id);
  }
  Task<size_t> count() const {
    co_return must(co_await sandboxes().list(project, {})).sandboxes.size();
  }

  // Waits for the sandbox's end, and gives its events, one to a line.
  Task<std::string> story_of(SandboxId id) const {
    for (;; co_await sleep_for(1ms)) {
      std::string story;
      for (const auto& event : must(co_await sandboxes().events(project, id))) {
        story += event.message + "\n";
      }
      if (story.ends_with("\nended\n")) co_return story;
    }
  }

  Caller caller() const { return {project, "tester"}; }

  Task<Result<Secret>> set_secret(std::string name, std::string value, std::string terms,
                                  SecretPlace place = {}) const {
    return control->secrets().set(place.organization ? Caller() : caller(),
                                  {.place = place,
                                   .name = std::move(name),
                                   .value = std::move(value),
                                   .terms = must(parse_json_object(terms))});
  }

  // What a gateway is told for a request to a.test: the header's value, or the refusal.
  Task<std::string> borrow(const Sandbox& sandbox) const {
    const egress::SecretRequest request{must(egress::HostName::parse("a.test")), 443, true, "GET",
                                        "/"};
    auto answer = co_await desk->lend_secrets(sandbox.id, request);
    if (!answer.refusal) co_return answer.headers["Authorization"];
    co_return fmt::format("{} {} {}", answer.refusal->status, answer.refusal->reason,
                          answer.refusal->retry_after_seconds);
  }

  Task<void> two_sweeps() const {
    // The schedule lists too, on each tick.
    return until([this, target = node.lists + 12] { return node.lists >= target; });
  }

  TemporaryFolder folder;
  TestDatabase database;
  FakeNode node;
  OneNode fleet{node};
  WallTime now = from_unix_ms(1'800'000'000'000);
  Options options{.now = [this] { return now; },
                  .lifecycle = {.disk_snapshot_every = 0s, .checkpoint_every = 0s},
                  .key_file = folder / "key",
                  .tick = 1ms,
                  .node_tick = 1ms,
                  .outage = 48h,
                  .sweep = 2ms,
                  .first_retry = 1ms};
  bool uploads = false;
  BootstrapKeys keys;
  ProjectId project = ProjectId::generate();
  std::shared_ptr<Control> control;
  std::unique_ptr<Desk> desk;
};

// The control plane is shut down even if the test throws, since its tasks use the rig.
inline Task<void> with_rig(Task<void> (*test)(Rig&)) {
  Rig rig;
  co_await rig.start();
  try {
    co_await fail_if_hung(test(rig));
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  rig.node.make_calls_wait(false);
  if (rig.control) co_await rig.stop();
}

}  // namespace airlock::control

#define RIG_TEST(suite, name)                                      \
  static Task<void> suite##_##name##_body(Rig& rig);               \
  TEST(suite, name) { run_loop(with_rig(suite##_##name##_body)); } \
  static Task<void> suite##_##name##_body(Rig& rig)

// One that reads or copies SQLite's files.
#define SQLITE_RIG_TEST(suite, name)                                             \
  static Task<void> suite##_##name##_body(Rig& rig);                             \
  TEST(suite, name) {                                                            \
    if (TestDatabase::server() != nullptr) GTEST_SKIP() << "it is about SQLite"; \
    run_loop(with_rig(suite##_##name##_body));                                   \
  }                                                                              \
  static Task<void> suite##_##name##_body(Rig& rig)
