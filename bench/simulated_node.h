#pragma once

#include <map>

#include "cluster/remote_node.h"
#include "node/archive_service.h"

namespace airlock::bench {

// A node that does at once whatever it is asked, and has no VMs, pool or network.
class SimulatedNode final : public cluster::RemoteNode, private node::ArchiveService {
 public:
  using Held = std::map<SandboxId, node::HeldSandbox>;

  explicit SimulatedNode(Held& held) : held_(held) {}

  void hang_up() override {}
  Deadline last_miss() const override { return Deadline::min(); }

  Task<Result<void>> start(node::StartSandbox sandbox) override {
    held_.insert_or_assign(
        sandbox.id, node::HeldSandbox{sandbox.id, sandbox.epoch, {}, sandbox.rights.revision});
    co_return ok();
  }
  Task<Result<void>> destroy(SandboxId id, Epoch) override {
    held_.erase(id);
    co_return ok();
  }
  Task<Result<std::vector<node::HeldSandbox>>> list() override {
    std::vector<node::HeldSandbox> all;
    all.reserve(held_.size());
    for (const auto& [id, sandbox] : held_) all.push_back(sandbox);
    co_return all;
  }
  Task<Result<node::Preparation>> prepare_template(TemplateId, Size) override {
    co_return node::Preparation{ImageId::generate()};
  }
  Task<Result<std::vector<node::SandboxDecisions>>> take_decisions(
      std::optional<SandboxId>) override {
    co_return std::vector<node::SandboxDecisions>();
  }
  Task<Result<std::vector<CheckpointId>>> list_checkpoints() override {
    co_return std::vector<CheckpointId>();
  }
  Task<Result<bool>> has_changed(SandboxId, Epoch, Contents) override { co_return false; }
  node::ArchiveService& archive() override { return *this; }

  Task<Result<void>> enforce(SandboxId, Epoch, egress::Rights) override { return unasked<void>(); }
  Task<Result<void>> set_aside(SandboxId, Epoch) override { return unasked<void>(); }
  Task<Result<node::TakenCheckpoint>> checkpoint(node::TakeCheckpoint) override {
    return unasked<node::TakenCheckpoint>();
  }
  Task<Result<void>> carry_on(SandboxId, Epoch) override { return unasked<void>(); }
  Task<Result<void>> prepare(SandboxId, node::Origin) override { return unasked<void>(); }
  Task<Result<std::optional<int>>> percent_fetched(SandboxId) override {
    return unasked<std::optional<int>>();
  }
  Task<Result<bool>> remove_checkpoint(CheckpointId) override { return unasked<bool>(); }
  Task<Result<void>> set_checkpoint_aside(CheckpointId) override { return unasked<void>(); }
  Task<Result<void>> wipe_free_space() override { return unasked<void>(); }
  Task<Result<NodeStatus>> status() override { return unasked<NodeStatus>(); }
  Task<Result<cluster::StreamPtr>> open(SandboxId, node::Use) override {
    return unasked<cluster::StreamPtr>();
  }

 private:
  Task<Result<void>> upload(node::Upload) override { return unasked<void>(); }
  Task<Result<void>> verify(CheckpointId, node::ArchiveAccess) override { return unasked<void>(); }
  Task<Result<void>> remove_object(std::string) override { return unasked<void>(); }

  template <class T>
  static Task<Result<T>> unasked() {
    co_return fail(Code::unsupported, "the benchmark has no use for this call");
  }

  Held& held_;
};

}  // namespace airlock::bench
