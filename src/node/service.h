#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "channel/stream.h"
#include "model/egress/decision.h"
#include "model/egress/policy.h"
#include "model/machine.h"

// All that control and a node know of each other: one interface each way, whose arguments and
// results are plain data or streams of frames, so that a network can be put between them.
namespace airlock::node {

struct StartSandbox {
  SandboxId id;
  Epoch epoch = 0;
  TemplateId template_id;
  std::map<std::string, std::string> environment;  // Complete, with the E2B_* variables.
  egress::Rights rights;                           // Until they are in force, nothing passes.
};

struct SandboxDecisions {
  SandboxId sandbox;
  std::vector<egress::Decision> decisions;
};

struct HeldSandbox {
  SandboxId id;
  Epoch epoch = 0;
  std::optional<std::string> death;  // If its VM has ended by itself: why.
  bool lacks_rights = false;         // It was adopted, and enforce() has not been called since.
};

struct Status {
  BackendChoice backend;
  std::vector<Template> templates;
  std::optional<std::string> unready;  // Why it can start no sandbox, if it cannot.
  uint64_t memory_capacity_mib = 0;    // With overcommit.
  uint64_t memory_admitted_mib = 0;    // Of sandboxes; warm VMs give way to them.
  size_t sandboxes = 0;
  size_t warm_vms = 0;
  uint64_t pool_hits = 0;
  uint64_t pool_misses = 0;
  bool cgroup_limits = false;
};

// Control calls the node. Every call can be repeated, and ends within a deadline of its own.
class Service {
 public:
  virtual ~Service() = default;

  // Returns once the guest has its clock, random state and identity. A failure leaves nothing:
  // Code::exhausted if the node stayed full for a short while, Code::no_space if its disk is.
  virtual Task<Result<void>> start(StartSandbox sandbox) = 0;

  // Returns once open connections have been judged again, or the gateway has been ended. Rights of
  // an earlier revision than the last are passed over. Code::gone if the sandbox is not running.
  virtual Task<Result<void>> enforce(SandboxId id, Epoch epoch, egress::Rights rights) = 0;

  // The decisions that have not been given out yet, of ended sandboxes too. Those of a sandbox that
  // is named are complete up to this call.
  virtual Task<Result<std::vector<SandboxDecisions>>> take_decisions(
      std::optional<SandboxId> sandbox) = 0;

  // Ends the VM and deletes the disk. Calls to the guest fail at once, and so does a start() that
  // is under way. A sandbox that is not here counts as destroyed; a newer epoch is Code::conflict.
  virtual Task<Result<void>> destroy(SandboxId id, Epoch epoch) = 0;

  // Ends the VM but keeps the disk for the operator: for a sandbox that the database does not know.
  virtual Task<Result<void>> set_aside(SandboxId id) = 0;

  // Every sandbox that has been started and not destroyed, by this process or an earlier one.
  virtual Task<Result<std::vector<HeldSandbox>>> list() = 0;

  virtual Task<Result<Status>> status() = 0;

  // A new call to the sandbox's guest (channel/call.h). Code::gone if it is not running here.
  virtual Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId id) = 0;
};

// The node calls control. If a call is lost, list() tells the same.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual Task<void> sandbox_died(HeldSandbox sandbox) = 0;
};

}  // namespace airlock::node
