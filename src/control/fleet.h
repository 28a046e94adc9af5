#pragma once

#include "model/cluster/placement.h"
#include "node/service.h"

namespace airlock::control {

// The nodes, as one replica of control knows them. That may be a second or so out of date, so
// whatever must hold is decided in the database.
class Fleet {
 public:
  virtual ~Fleet() = default;

  // It lives as long as the fleet. Calls to a node that is out of reach are Code::unavailable.
  virtual node::Service& node(const NodeId& id) = 0;
  // As airlock::place().
  virtual Result<NodeId> place(const Need& need) = 0;
  // The sum of those that are ready.
  virtual Task<Result<NodeStatus>> status() = 0;

  // Those that are not lost.
  virtual std::vector<NodeId> all() const = 0;
  // Those whose background work is this replica's.
  virtual std::vector<NodeId> in_care() const = 0;
  virtual bool is_draining(const NodeId& id) const = 0;
};

// A single machine's. The node itself says if it is full, or cannot restore a checkpoint.
class OneNode final : public Fleet {
 public:
  explicit OneNode(node::Service& node) : node_(node) {}

  node::Service& node(const NodeId& /*id*/) override { return node_; }
  Result<NodeId> place(const Need& need) override {
    if (!need.tried.empty()) return fail(Code::unavailable, "there is no other node");
    return local_node();
  }
  Task<Result<NodeStatus>> status() override { return node_.status(); }
  std::vector<NodeId> all() const override { return {local_node()}; }
  std::vector<NodeId> in_care() const override { return all(); }
  bool is_draining(const NodeId& /*id*/) const override { return false; }

 private:
  node::Service& node_;
};

}  // namespace airlock::control
