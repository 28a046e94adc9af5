#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "channel/stream.h"
#include "model/checkpoint.h"
#include "model/cluster/node_status.h"
#include "model/egress/decision.h"
#include "model/egress/policy.h"
#include "model/egress/secret_request.h"
#include "model/templates/template.h"

// All that control and a node know of each other: one interface each way, whose arguments and
// results are plain data or streams of frames, so that cluster/ can put a network between them.
namespace airlock::node {

class ArchiveService;
class Catalogue;

// With `disk`, the checkpoint is booted, whatever else it has.
struct Origin {
  CheckpointId checkpoint;
  Contents contents = Contents::full;
};

struct StartSandbox {
  SandboxId id;
  Epoch epoch = 0;
  TemplateId template_id;
  std::map<std::string, std::string> environment;  // Complete, with the E2B_* variables.
  egress::Rights rights;                           // Until they are in force, nothing passes.
  std::optional<Origin> origin;                    // In place of the template.
  Shape shape;                                     // Memory that is restored has its own.
  Setup setup;
  bool boots = false;               // The template's disk, as for a build.
  std::optional<std::string> pool;  // The template's name, if more of the same may be kept warm.
};

struct Preparation {
  std::optional<ImageId> image;  // Once it is ready: names the files that it was made of.
  std::string progress;
};

// A report, such as its log or its metrics, neither wakes a sandbox nor keeps it from being idle.
// A visit is a connection to one of its ports: past `max_visits`, Code::exhausted.
enum class Use { access, report, visit };

// The rest of a channel's streams are left to commands and files, whatever visitors do.
inline constexpr size_t max_visits = 256;

enum class Purpose {
  run_on,
  pause,    // The VM stays stopped, until destroy() or carry_on().
  salvage,  // The disk of a VM that has died.
};

struct TakeCheckpoint {
  SandboxId sandbox;
  Epoch epoch = 0;
  CheckpointId id;
  Contents contents = Contents::full;
  Purpose purpose = Purpose::run_on;
  bool needs_healthy_guest = false;
};

struct TakenCheckpoint {
  bool guest_answered = true;
  uint64_t added_bytes = 0;
  std::chrono::microseconds stopped_for{};
  std::optional<RuntimeId> runtime;  // That its memory needs,
  std::string machine;               // on a node that has this among its machines.
};

struct SandboxDecisions {
  SandboxId sandbox;
  std::vector<egress::Decision> decisions;
};

struct HeldSandbox {
  SandboxId id;
  Epoch epoch = 0;
  std::optional<std::string> death;  // If its VM has ended by itself: why.
  uint64_t rights_revision = 0;      // Its gateway's. 0 from its adoption until enforce().
  std::chrono::milliseconds idle_for{};
};

// Ends the message of a call that did not get to its node, or whose answer did not come back.
inline constexpr std::string_view out_of_reach = " is out of reach";
inline bool is_out_of_reach(const Error& error) {
  return error.code == Code::unavailable && error.message.ends_with(out_of_reach);
}

// Control calls the node. Every call can be repeated, and ends within a deadline of its own.
class Service {
 public:
  virtual ~Service() = default;

  // Returns once the guest has its clock, random state and identity. A failure leaves nothing:
  // Code::exhausted if the node stayed full for a short while, Code::no_space if its disk is,
  // and whatever prepare() gives.
  virtual Task<Result<void>> start(StartSandbox sandbox) = 0;

  // Has a built-in template readied in that size, which start() needs. It waits for a second at
  // most, and the work goes on.
  virtual Task<Result<Preparation>> prepare_template(TemplateId id, Size size) = 0;

  // Returns once open connections have been judged again, or the gateway has been ended. Rights of
  // an earlier revision than the last are passed over. Code::gone if the sandbox is not here.
  virtual Task<Result<void>> enforce(SandboxId id, Epoch epoch, egress::Rights rights) = 0;

  // The decisions that have not been given out yet, of ended sandboxes too. Those of a sandbox that
  // is named are complete up to this call.
  virtual Task<Result<std::vector<SandboxDecisions>>> take_decisions(
      std::optional<SandboxId> sandbox) = 0;

  // Ends the VM and deletes the disk. Calls to the guest fail at once, and so does a start() that
  // is under way. A sandbox that is not here counts as destroyed; a newer epoch is Code::conflict.
  // A start() of that epoch or an earlier one that comes later is refused.
  virtual Task<Result<void>> destroy(SandboxId id, Epoch epoch) = 0;

  // Ends the VM but keeps the disk for the operator: for a sandbox that the database does not know,
  // or has placed elsewhere. It does nothing to another epoch.
  virtual Task<Result<void>> set_aside(SandboxId id, Epoch epoch) = 0;

  // Every sandbox that has been started and not destroyed, by this process or an earlier one.
  virtual Task<Result<std::vector<HeldSandbox>>> list() = 0;

  // Returns once the checkpoint would survive a loss of power. After a failure the VM runs on.
  // Code::gone if the sandbox is not here in that epoch. It must not be cancelled.
  virtual Task<Result<TakenCheckpoint>> checkpoint(TakeCheckpoint request) = 0;

  // Lets a VM that was stopped for a pause run again.
  virtual Task<Result<void>> carry_on(SandboxId id, Epoch epoch) = 0;

  // Whether a checkpoint with these contents would hold anything new.
  virtual Task<Result<bool>> has_changed(SandboxId id, Epoch epoch, Contents contents) = 0;

  // Fetches a checkpoint that the sandbox is to start from. Code::not_found if it is neither here
  // nor uploaded, Code::conflict if it is damaged or this node cannot run it.
  virtual Task<Result<void>> prepare(SandboxId id, Origin origin) = 0;
  virtual Task<Result<std::optional<int>>> percent_fetched(SandboxId id) = 0;

  // Those in the pool, but for built-in templates.
  virtual Task<Result<std::vector<CheckpointId>>> list_checkpoints() = 0;

  // False while a VM or an upload still uses it. One that is not here counts as removed.
  virtual Task<Result<bool>> remove_checkpoint(CheckpointId id) = 0;
  virtual Task<Result<void>> set_checkpoint_aside(CheckpointId id) = 0;
  // Leaves nothing of removed files in the free blocks of a pool that is an image.
  virtual Task<Result<void>> wipe_free_space() = 0;

  virtual ArchiveService& archive() = 0;

  virtual Task<Result<NodeStatus>> status() = 0;

  // A new call to the sandbox's guest (channel/call.h). Code::gone if it is not running here.
  virtual Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId id, Use use) = 0;
};

// The node calls control. If a call is lost, list() tells the same.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual Task<void> sandbox_died(HeldSandbox sandbox) = 0;

  // The request is as a gateway told of it. It must not be cancelled.
  virtual Task<egress::SecretAnswer> lend_secrets(SandboxId id, egress::SecretRequest request) = 0;
  // That any checkpoint needs, in the pool or not.
  virtual Task<Result<std::vector<RuntimeId>>> runtimes_in_use() = 0;

  virtual Catalogue& catalogue() = 0;
};

}  // namespace airlock::node
