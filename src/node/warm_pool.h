#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "node/blueprint.h"

namespace airlock::node {

// VMs of one template, restored ahead of the creates that will want them.
class WarmPool : public std::enable_shared_from_this<WarmPool> {
 public:
  // `wanted` says how many there should be. Call reconsider() when its answer may have changed.
  // Pools that share `refilling` restore one VM at a time between them.
  WarmPool(Host host, Blueprint blueprint, std::string user, std::shared_ptr<Mutex> refilling,
           std::function<size_t()> wanted)
      : host_(std::move(host)),
        blueprint_(std::move(blueprint)),
        user_(std::move(user)),
        refilling_(std::move(refilling)),
        wanted_(std::move(wanted)) {}

  void start(const Executor& executor);
  void reconsider() { changed_.notify_all(); }

  // Null if none is ready. The VM is the caller's to destroy.
  std::shared_ptr<Instance> take();
  size_t size() const { return ready_.size(); }

  // Destroys them all. `wanted` is not called again.
  Task<void> stop();

 private:
  static Task<void> tend(std::shared_ptr<WarmPool> self);
  Task<Result<void>> warm(Instance& instance);
  Task<Result<void>> add_one();
  std::shared_ptr<Instance> take_unwanted();

  Host host_;
  Blueprint blueprint_;
  std::string user_;
  std::shared_ptr<Mutex> refilling_;
  std::function<size_t()> wanted_;
  std::deque<std::shared_ptr<Instance>> ready_;
  std::shared_ptr<Instance> warming_;
  Condition changed_;
  bool tending_ = false;
  bool stopped_ = false;
};

}  // namespace airlock::node
