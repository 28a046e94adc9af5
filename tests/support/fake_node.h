#pragma once

#include <functional>
#include <map>

#include "base/condition.h"
#include "node/archive_service.h"
#include "node/service.h"
#include "support/testing.h"

namespace airlock {

// Stands in for a node. It keeps the promises of node::Service, and runs no VM: a sandbox's state
// is a number, which a test may set. It uploads nothing, unless it is given a catalogue.
class FakeNode : public node::Service, private node::ArchiveService {
 public:
  FakeNode() : stored(own_store_) {}
  explicit FakeNode(std::map<CheckpointId, int>& shared_store) : stored(shared_store) {}

  Task<Result<void>> start(node::StartSandbox sandbox) override {
    starts.push_back(sandbox);
    at("before start");
    if (sandbox.origin) CO_TRY(co_await prepare(sandbox.id, *sandbox.origin));
    if (start_failure) co_return Failure(*start_failure);
    EXPECT_FALSE(held.contains(sandbox.id) && held.at(sandbox.id).epoch != sandbox.epoch);
    held.insert_or_assign(
        sandbox.id, node::HeldSandbox{sandbox.id, sandbox.epoch, {}, sandbox.rights.revision});
    state[sandbox.id] = sandbox.origin ? kept.at(sandbox.origin->checkpoint) : 0;
    while (waits_ && held.contains(sandbox.id)) co_await changed_.wait();
    at("after start");
    co_return held.contains(sandbox.id) ? ok() : fail(Code::gone, "it was destroyed");
  }

  Task<Result<node::Preparation>> prepare_template(TemplateId, Size) override {
    co_return node::Preparation{must(ImageId::parse("image"))};
  }

  Task<Result<void>> enforce(SandboxId id, Epoch, egress::Rights rights) override {
    if (held.contains(id)) {
      if (rights.revision < held.at(id).rights_revision) co_return ok();
      held.at(id).rights_revision = rights.revision;
    }
    enforced.insert_or_assign(id, std::move(rights));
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
    state.erase(id);
    frozen.erase(id);
    changed_.notify_all();
    at("after destroy");
    co_return ok();
  }

  Task<Result<void>> set_aside(SandboxId id, Epoch) override {
    if (held.erase(id) == 0) co_return ok();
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

  Task<Result<node::TakenCheckpoint>> checkpoint(node::TakeCheckpoint request) override {
    const SandboxId& id = request.sandbox;
    takes.push_back(request);
    at("before checkpoint");
    while (waits_ && held.contains(id)) co_await changed_.wait();
    if (checkpoint_failure) co_return Failure(*checkpoint_failure);
    if (!held.contains(id) || (held.at(id).death && request.purpose != node::Purpose::salvage)) {
      co_return fail(Code::gone, "it is not running");
    }
    kept[request.id] = last_kept_[id] = state[id];
    if (request.purpose == node::Purpose::pause) frozen.insert(id);
    at("after checkpoint");
    co_return node::TakenCheckpoint{.guest_answered = guests_answer, .added_bytes = added_bytes};
  }

  Task<Result<void>> carry_on(SandboxId id, Epoch) override {
    frozen.erase(id);
    co_return ok();
  }

  Task<Result<bool>> has_changed(SandboxId id, Epoch, Contents) override {
    ++looks_for_change;
    co_return !last_kept_.contains(id) || last_kept_.at(id) != state[id];
  }

  Task<Result<void>> prepare(SandboxId, node::Origin origin) override {
    if (!kept.contains(origin.checkpoint) && stored.contains(origin.checkpoint)) {
      CO_TRY(co_await catalogue->access(origin.checkpoint));
      kept[origin.checkpoint] = stored.at(origin.checkpoint);
    }
    if (kept.contains(origin.checkpoint)) co_return ok();
    co_return fail(Code::not_found, "checkpoint {} was never uploaded", origin.checkpoint.str());
  }

  Task<Result<std::optional<int>>> percent_fetched(SandboxId) override { co_return std::nullopt; }

  Task<Result<std::vector<CheckpointId>>> list_checkpoints() override {
    std::vector<CheckpointId> all;
    all.reserve(kept.size());
    for (const auto& [id, number] : kept) all.push_back(id);
    co_return all;
  }

  Task<Result<bool>> remove_checkpoint(CheckpointId id) override {
    kept.erase(id);
    co_return true;
  }

  Task<Result<void>> set_checkpoint_aside(CheckpointId id) override {
    checkpoints_aside.insert(kept.extract(id));
    co_return ok();
  }

  Task<Result<void>> wipe_free_space() override {
    ++wipes;
    co_return ok();
  }

  node::ArchiveService& archive() override { return *this; }

  Task<Result<NodeStatus>> status() override {
    co_return NodeStatus{.backend = {Backend::qemu_kvm},
                         .memory_capacity_mib = capacity_mib,
                         .memory_admitted_mib = 1024 * held.size()};
  }

  Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId, node::Use) override {
    co_return fail(Code::unsupported, "this node has no guests");
  }

  // Starts and checkpoints.
  void make_calls_wait(bool wait) {
    waits_ = wait;
    changed_.notify_all();
  }

  std::map<SandboxId, node::HeldSandbox> held;
  std::map<SandboxId, int> state;
  std::set<SandboxId> frozen;
  std::map<CheckpointId, int> kept;
  std::map<CheckpointId, int> checkpoints_aside;
  std::vector<node::StartSandbox> starts;
  std::vector<node::TakeCheckpoint> takes;
  std::vector<SandboxId> aside;
  std::map<SandboxId, egress::Rights> enforced;
  std::vector<node::SandboxDecisions> decisions;
  std::map<CheckpointId, int>& stored;
  uint64_t capacity_mib = 64 * 1024;
  size_t wipes = 0;
  size_t lists = 0;
  size_t looks_for_change = 0;

  std::optional<Error> start_failure;
  std::optional<Error> checkpoint_failure;
  int destroys_to_fail = 0;
  bool list_fails = false;
  std::vector<std::string> removed_objects;
  bool guests_answer = true;
  uint64_t added_bytes = 1;              // By each checkpoint.
  node::Catalogue* catalogue = nullptr;  // With one, it uploads to `stored`.
  std::function<void(const std::string&)> at = [](const std::string&) {};

 private:
  Task<Result<void>> upload(node::Upload job) override {
    const CheckpointId& id = job.checkpoint;
    if (catalogue == nullptr || !kept.contains(id))
      co_return fail(Code::not_found, "it has no files");
    stored[id] = kept.at(id);
    CO_TRY(co_await catalogue->begin({id, job.access.project}, std::nullopt, {}));
    co_return co_await catalogue->complete({id, job.access.project}, {}, 1);
  }
  Task<Result<void>> verify(CheckpointId id, node::ArchiveAccess) override {
    co_return stored.contains(id) ? ok() : fail(Code::not_found, "the store has lost it");
  }
  Task<Result<void>> remove_object(std::string key) override {
    removed_objects.push_back(std::move(key));
    co_return ok();
  }

  std::map<CheckpointId, int> own_store_;
  std::map<SandboxId, int> last_kept_;
  bool waits_ = false;
  Condition changed_;
};

}  // namespace airlock
