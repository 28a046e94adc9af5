#pragma once

#include "cluster/roster.h"
#include "control/control.h"
#include "net/certificates.h"

namespace airlock::cluster {

struct ReplicaConfig {
  std::string database;
  std::string token;
  std::chrono::milliseconds lease{};
  Fd listener;               // For nodes.
  control::Options options;  // With its `replica`.
};

// Control as one replica of a cluster: it lets nodes join, and answers them.
class Replica {
 public:
  // stop() must be called, whether or not this succeeds.
  Task<Result<void>> start(ReplicaConfig config);
  Task<void> stop();

  control::Control& control() { return *control_; }

 private:
  Task<Result<net::CertificateAuthority>> shared_authority(std::string name, std::string title);
  Task<Result<void>> open_port(Fd listener, std::string token);
  Task<void> answer_node(Caller caller, StreamPtr stream);

  std::shared_ptr<database::Database> database_;
  std::unique_ptr<Roster> roster_;
  std::shared_ptr<control::Control> control_;
  net::TlsTrust trust_;
  std::string gateway_authority_;
  std::unique_ptr<Port> port_;
};

}  // namespace airlock::cluster
