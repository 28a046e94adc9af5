#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/condition.h"
#include "node/service.h"
#include "node/templates.h"

namespace airlock::storage {
class ObjectStore;
class Room;
}  // namespace airlock::storage

namespace airlock::node {

class Archiver;
class BuiltIns;
class GatewayKeeper;
class Instance;
class Recorder;
class WarmPools;
struct Blueprint;

struct Config {
  Host host;
  std::vector<BackendChoice> backends;  // Best first.
  RuntimeId runtime;
  ImageId base_image;
  uint64_t memory_capacity_mib = 0;
  PoolSettings pool;
  LifecycleSettings lifecycle;
  std::shared_ptr<storage::ObjectStore> objects;
};

// A create waits this long for room on a full node, behind at most this many others.
inline constexpr auto admission_wait = 2s;
inline constexpr size_t max_waiting_creates = 1024;

// The sandboxes of this host.
class Node final : public Service {
 public:
  explicit Node(Config config);

  // Adopts what an earlier server left, readies the template, and begins to fill the warm pool. No
  // other call may come before it has succeeded. The listener must live until shutdown().
  Task<Result<void>> bring_up(Listener& listener);

  // Destroys the VMs that belong to no sandbox, also after a bring_up() that failed or was
  // cancelled.
  Task<void> shutdown();

  // In a cluster. Gateways pass nothing after this, whatever becomes of this process. It can be
  // called at any time.
  void extend_lease(Deadline until);
  // For a node that was lost: also those that are starting.
  Task<Result<void>> set_all_aside();

  Task<Result<void>> start(StartSandbox sandbox) override;
  Task<Result<Preparation>> prepare_template(TemplateId id, Size size) override;
  Task<Result<void>> enforce(SandboxId id, Epoch epoch, egress::Rights rights) override;
  Task<Result<std::vector<SandboxDecisions>>> take_decisions(
      std::optional<SandboxId> sandbox) override;
  Task<Result<void>> destroy(SandboxId id, Epoch epoch) override;
  Task<Result<void>> set_aside(SandboxId id, Epoch epoch) override;
  Task<Result<std::vector<HeldSandbox>>> list() override;
  Task<Result<TakenCheckpoint>> checkpoint(TakeCheckpoint request) override;
  Task<Result<void>> carry_on(SandboxId id, Epoch epoch) override;
  Task<Result<bool>> has_changed(SandboxId id, Epoch epoch, Contents contents) override;
  Task<Result<void>> prepare(SandboxId id, Origin origin) override;
  Task<Result<std::optional<int>>> percent_fetched(SandboxId id) override;
  Task<Result<std::vector<CheckpointId>>> list_checkpoints() override;
  Task<Result<bool>> remove_checkpoint(CheckpointId id) override;
  Task<Result<void>> set_checkpoint_aside(CheckpointId id) override;
  Task<Result<void>> wipe_free_space() override;
  ArchiveService& archive() override;
  Task<Result<NodeStatus>> status() override;
  Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId id, Use use) override;

 private:
  struct Held {
    Epoch epoch = 0;
    std::shared_ptr<Instance> instance;  // Null while it waits for room.
    std::shared_ptr<Recorder> recorder;  // Once it is running.
    uint64_t memory_mib = 0;             // 0 until it is admitted.
    bool running = false;                // Its start has succeeded.
    bool doomed = false;
    egress::Rights rights;   // The newest that came while it started.
    bool networked = false;  // Its gateway has been given rights.
    Mutex busy;              // Held while it starts, is checkpointed or ends.
  };
  using HeldPtr = std::shared_ptr<Held>;

  Task<Result<void>> choose_backend();
  Task<Result<void>> start_warming();

  Task<Result<void>> admit(Held& held, uint64_t memory_mib);
  Task<Result<Blueprint>> blueprint_for(const StartSandbox& sandbox);
  Task<Result<void>> provide_vm(Held& held, const StartSandbox& sandbox);
  Task<Result<void>> launch(Held& held, const StartSandbox& sandbox, Blueprint blueprint);
  Task<Result<Blueprint>> open_for(const SandboxId& sandbox, Origin origin);
  Task<void> until_doomed(const Held& held);
  Result<HeldPtr> find_started(const SandboxId& id, Epoch epoch) const;
  std::shared_ptr<GatewayKeeper> gateway_of(const SandboxId& id) const;
  void mark_running(const Executor& executor, const SandboxId& id, Held& held);

  enum class Disk { removed, kept };
  Task<Result<void>> end(SandboxId id, HeldPtr held, Disk disk);
  void forget(const SandboxId& id, Held& held);
  void bury(const SandboxId& id, Epoch epoch);

  Config config_;
  Listener* listener_ = nullptr;
  BackendChoice backend_;
  bool cgroup_limits_ = false;
  std::shared_ptr<BuiltIns> built_ins_;  // Either these and warm pools,
  std::optional<std::string> unready_;   // or why there are none.
  std::shared_ptr<storage::Room> room_;
  std::shared_ptr<WarmPools> warm_pools_;
  std::shared_ptr<Archiver> archiver_;
  std::set<CheckpointId> templates_;
  std::multimap<SandboxId, CheckpointId> fetching_;

  std::map<SandboxId, HeldPtr> held_;
  // The newest epochs that were destroyed, for a start() that has been long on its way.
  std::map<SandboxId, Epoch> buried_;
  std::deque<SandboxId> burials_;
  std::vector<std::string> runtimes_;
  uint64_t admitted_mib_ = 0;
  size_t waiting_ = 0;
  size_t restoring_ = 0;
  Condition changed_;  // Memory or a turn to restore has come free, or a start is doomed.
  uint64_t pool_hits_ = 0;
  uint64_t pool_misses_ = 0;
};

}  // namespace airlock::node
