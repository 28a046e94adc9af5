#pragma once

#include <functional>
#include <map>
#include <memory>

#include "model/demand.h"
#include "model/settings.h"
#include "node/warm_pool.h"

namespace airlock::node {

// A warm pool for `base`, and one for each other template's checkpoint while it is in demand.
class WarmPools : public std::enable_shared_from_this<WarmPools> {
 public:
  // What sandboxes leave over.
  struct Leeway {
    uint64_t memory_mib = 0;
    bool may_grow = false;
  };

  // Call reconsider() when the leeway may have changed.
  WarmPools(Executor executor, Host host, PoolSettings settings, std::function<Leeway()> leeway);

  void keep_always(const std::string& name, Blueprint blueprint, std::string user);

  // Counts a create, and gives a VM for it if one is ready. That is the caller's to destroy.
  std::shared_ptr<Instance> take(const std::string& name, const Blueprint& blueprint,
                                 const std::string& user);

  // Lets go of the checkpoint, soon.
  void drop(const CheckpointId& checkpoint);

  void reconsider();
  size_t size() const;
  std::map<CheckpointId, size_t> sizes() const;
  Task<void> stop();

 private:
  struct Entry {
    uint64_t memory_mib = 0;  // Of each VM.
    Demand demand;
    std::optional<size_t> fixed;
    std::shared_ptr<WarmPool> pool;
    bool dropped = false;
  };

  Entry& open(const std::string& name, const Blueprint& blueprint, const std::string& user);
  size_t wanted(const Entry& entry) const;
  static Task<void> keep(std::shared_ptr<WarmPools> self, CheckpointId checkpoint);

  Executor executor_;
  Host host_;
  PoolSettings settings_;
  std::function<Leeway()> leeway_;
  std::shared_ptr<Mutex> refilling_ = std::make_shared<Mutex>();
  std::map<CheckpointId, Entry> entries_;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::node
