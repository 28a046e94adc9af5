#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/condition.h"
#include "model/layout.h"

namespace airlock::node {

// Keeps checkpoints in the pool from being removed while they are mapped, read or written.
class Shelf : public std::enable_shared_from_this<Shelf> {
 public:
  using Hold = std::shared_ptr<const void>;

  explicit Shelf(Layout layout) : layout_(std::move(layout)) {}

  // Waits out a removal that has begun. The checkpoint need not be in the pool, or not yet.
  Task<Hold> hold(CheckpointId id);
  bool is_held(const CheckpointId& id) const;

  // False if it is held. One that is not there counts as removed.
  Task<Result<bool>> remove(CheckpointId id);

 private:
  Layout layout_;
  std::map<CheckpointId, std::weak_ptr<const void>> holds_;
  std::set<CheckpointId> removing_;
  Condition removed_;
};

}  // namespace airlock::node
