#pragma once

#include "cli/service/daemon.h"
#include "node/egress/gateways.h"
#include "node/node.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {

// What root has made ready for a node.
struct MachineParts {
  node::Config node;  // But for its gateways and its client of the supervisor.
  node::GatewaySettings gateways;
  supervisor::Started supervisor;
};

// A node with its supervisor, as both `--role all` and `--role node` run it.
class Machine {
 public:
  // It reads the gateways' authority, or makes one.
  static Task<Result<std::unique_ptr<Machine>>> open(MachineParts parts);
  Machine(const Executor& executor, node::Config config, supervisor::Started supervisor);

  node::Node& node() { return node_; }
  Task<void> print_banner(const Daemon& daemon);
  // Until the daemon is ended. It fails if the supervisor ends first.
  Task<Result<void>> serve(Daemon& daemon);
  // Once nothing runs.
  Task<Result<void>> take_down();

 private:
  std::shared_ptr<supervisor::Client> supervisor_;
  node::Node node_;
  AsyncFd supervisor_process_;
};

// Daemon::run(), and then waits for the supervisor.
Result<void> run_with_machine(Front front, MachineParts parts,
                              std::function<Task<Result<void>>(Daemon&, MachineParts)> body);

}  // namespace airlock::cli
