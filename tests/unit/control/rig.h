#pragma once

#include <functional>
#include <map>

#include "base/condition.h"
#include "control/control.h"
#include "support/async_test.h"

namespace airlock::control {

// Stands in for a node. It keeps the promises of node::Service, and runs no VM.
class FakeNode final : public node::Service {
 public:
  Task<Result<void>> start(node::StartSandbox sandbox) override {
    starts.push_back(sandbox);
    at("before start");
    if (start_failure) co_return Failure(*start_failure);
    held.insert_or_assign(sandbox.id, node::HeldSandbox{sandbox.id, sandbox.epoch});
    while (starts_wait_ && held.contains(sandbox.id)) co_await changed_.wait();
    at("after start");
    co_return held.contains(sandbox.id) ? ok() : fail(Code::gone, "it was destroyed");
  }

  Task<Result<void>> enforce(SandboxId id, Epoch, egress::Rights rights) override {
    enforced.insert_or_assign(id, std::move(rights));
    if (held.contains(id)) held.at(id).lacks_rights = false;
    co_return ok();
  }

  Task<Result<std::vector<node::SandboxDecisions>>> take_decisions(
      std::optional<SandboxId>) override {
    co_return std::exchange(decisions, {});
  }

  Task<Result<void>> destroy(SandboxId id, Epoch) override {
    at("before destroy");
    if (destroys_to_fail > 0) {
      --destroys_to_fail;
      co_return fail(Code::internal, "the disk is busy");
    }
    held.erase(id);
    changed_.notify_all();
    at("after destroy");
    co_return ok();
  }

  Task<Result<void>> set_aside(SandboxId id) override {
    held.erase(id);
    aside.push_back(id);
    co_return ok();
  }

  Task<Result<std::vector<node::HeldSandbox>>> list() override {
    ++lists;
    if (list_fails) co_return fail(Code::unavailable, "the node is away");
    std::vector<node::HeldSandbox> all;
    all.reserve(held.size());
    for (const auto& [id, sandbox] : held) all.push_back(sandbox);
    co_await sleep_for(0ms);  // The answer may be stale by the time that it arrives.
    co_return all;
  }

  Task<Result<node::Status>> status() override {
    co_return node::Status{.templates = {{must(TemplateId::parse("base")), {2, 1024, 10240}}}};
  }

  Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId) override {
    co_return fail(Code::unsupported, "this node has no guests");
  }

  void make_starts_wait(bool wait) {
    starts_wait_ = wait;
    changed_.notify_all();
  }

  std::map<SandboxId, node::HeldSandbox> held;
  std::vector<node::StartSandbox> starts;
  std::vector<SandboxId> aside;
  std::map<SandboxId, egress::Rights> enforced;
  std::vector<node::SandboxDecisions> decisions;
  size_t lists = 0;

  std::optional<Error> start_failure;
  int destroys_to_fail = 0;
  bool list_fails = false;
  std::function<void(const std::string&)> at = [](const std::string&) {};

 private:
  bool starts_wait_ = false;
  Condition changed_;
};

inline Task<void> until(std::function<bool()> condition) {
  while (!condition()) co_await sleep_for(1ms);
}

// A control plane on a real database, with a fake node and a clock that the test moves.
struct Rig {
  Task<void> start() {
    control = must(co_await Control::open(folder / "db", node, options));
    keys = must(co_await control->accounts().bootstrap(keys));
    project = *must(co_await control->accounts().authenticate(keys.api_key)).project;
    must(co_await control->start());
  }

  Task<void> stop() {
    co_await control->shutdown();
    control.reset();
  }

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

  Task<void> two_sweeps() const {
    return until([this, target = node.lists + 3] { return node.lists >= target; });
  }

  TemporaryFolder folder;
  FakeNode node;
  WallTime now = from_unix_ms(1'800'000'000'000);
  Options options{
      .now = [this] { return now; }, .tick = 1ms, .outage = 48h, .sweep = 2ms, .first_retry = 1ms};
  BootstrapKeys keys;
  ProjectId project = ProjectId::generate();
  std::shared_ptr<Control> control;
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
  rig.node.make_starts_wait(false);
  if (rig.control) co_await rig.stop();
}

}  // namespace airlock::control

#define RIG_TEST(suite, name)                                      \
  static Task<void> suite##_##name##_body(Rig& rig);               \
  TEST(suite, name) { run_loop(with_rig(suite##_##name##_body)); } \
  static Task<void> suite##_##name##_body(Rig& rig)
