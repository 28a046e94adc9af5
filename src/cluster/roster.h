#pragma once

#include <map>

#include "cluster/remote_node.h"
#include "control/fleet.h"
#include "control/rounds.h"
#include "model/cluster/node_record.h"
#include "model/cluster/silence.h"

namespace airlock::database {
class Database;
}

namespace airlock::cluster {

// A replica's view of the cluster. It renews the leases of the nodes that ask it, beats for itself,
// and watches the others' counters: a node or a replica that has stood still for long enough, while
// this replica had the database throughout, is given up.
class Roster final : public control::Fleet {
 public:
  using Reach = std::function<std::unique_ptr<RemoteNode>(const NodeId&, Dialer::Locate)>;

  // The database is its own, so that no lease waits behind callers' writes.
  Roster(std::shared_ptr<database::Database> database, ReplicaId self,
         std::chrono::milliseconds lease, Reach reach);

  // Looks once, then goes on in the background.
  Task<Result<void>> start();
  // Gives up this replica's claims at once. It must be called.
  Task<void> stop();
  // Fails every call to a node that is under way.
  void hang_up();

  Task<Result<Grant>> renew(NodeId id, Renewal renewal);
  // One round of watching.
  Task<Result<void>> look();

  node::Service& node(const NodeId& id) override { return service_of(id); }
  Result<NodeId> place(const Need& need) override;
  Task<Result<NodeStatus>> status() override;
  std::vector<NodeId> all() const override;
  std::vector<NodeId> in_care() const override;
  bool is_draining(const NodeId& id) const override;

 private:
  struct Member {
    NodeRecord record;
    NodeStatus status;  // With what this replica has placed on it since.
    Silence silence;
    Deadline heard_at;  // When its beat was last seen to rise.
    RemoteNode* service = nullptr;
  };
  struct Asking;

  RemoteNode& service_of(const NodeId& id);
  Task<Result<net::Address>> locate(NodeId id);
  Task<void> answer_waiting();
  void take_in(std::vector<NodeRecord> records, Deadline asked_at);
  void sum_up();
  Task<Result<void>> give_up_nodes();
  Task<Result<void>> give_up_replicas(const std::map<ReplicaId, int64_t>& beats, Deadline asked_at);
  void forget_silences();

  std::shared_ptr<database::Database> database_;
  ReplicaId self_;
  std::chrono::milliseconds lease_;
  Reach reach_;

  std::map<NodeId, Member> members_;
  std::map<NodeId, std::unique_ptr<RemoteNode>> services_;
  std::map<NodeId, Deadline> cared_for_until_;
  std::map<ReplicaId, Silence> replicas_;
  Result<NodeStatus> sum_;
  Deadline last_look_;
  bool is_holding_back_ = false;

  std::vector<std::shared_ptr<Asking>> waiting_;
  Mutex writing_;
  control::Rounds rounds_{"watch the cluster"};
};

}  // namespace airlock::cluster
