#pragma once

#include "cluster/remote_control.h"
#include "net/certificates.h"

namespace airlock::cluster {

struct MemberConfig {
  NodeId id;
  std::string name;
  net::KeyPair keys;
  std::string token;
  std::vector<std::string> control;
  std::string address;  // As in a Renewal.
  Fd listener;          // For control.
};

// What a member does to its node besides passing control's calls on.
struct Lessee {
  node::Service& service;
  std::function<void(Deadline)> extend_lease;
  std::function<Task<Result<void>>()> set_all_aside;
};

// A node's part in a cluster. In order: join(), keep_lease() beside the node's start, serve(), and
// always stop().
class Member {
 public:
  explicit Member(MemberConfig config) : config_(std::move(config)) {}

  // Waits for a replica for as long as it takes. Only a refusal fails it.
  Task<Result<void>> join();
  RemoteControl& control() { return *control_; }

  // Ends only by failing, when the node has been removed from the cluster.
  Task<Result<void>> keep_lease(Lessee node);
  // The node is up: control's calls are answered from now on.
  Task<void> serve(node::Service& node);
  Result<void> check_ready() const;

  // Has control move everything off this node. It fails if control is out of reach for a lease.
  Task<Result<void>> leave();
  Task<void> stop();

 private:
  Task<Result<Duration>> renew(Lessee& node);
  void renew_soon();

  MemberConfig config_;
  net::TlsIdentity identity_;
  std::unique_ptr<RemoteControl> control_;
  std::unique_ptr<Port> port_;

  Duration lease_ = 4s;  // Until control has said.
  Deadline leased_until_;
  std::optional<int64_t> cleared_for_;
  std::optional<std::string> unready_ = "the node is starting";
  bool leaving_ = false;
  bool drained_ = false;
  bool has_news_ = false;
  Condition changed_;
};

}  // namespace airlock::cluster
