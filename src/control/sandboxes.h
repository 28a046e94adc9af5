#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "model/limits.h"
#include "model/sandbox.h"
#include "model/secrets/names.h"
#include "node/service.h"

namespace airlock::control {

class Sizes;
struct Parts;

struct CreateSandbox {
  std::string template_name = "base";
  AskedSize size;
  std::optional<std::chrono::seconds> timeout;  // Counted from when it runs. None: no deadline.
  Metadata metadata;
  Environment environment;
  std::optional<std::string> idempotency_key;
  egress::Policy network;
  std::optional<Contents> pause_on_timeout;
  bool auto_resume = false;
  std::optional<std::chrono::seconds> paused_retention;
  std::optional<bool> durable;  // None: as the project, or else the settings, say.
  Previews previews;
  std::vector<Attachment> secrets;
  std::string who;  // For the audit log.
};

struct PauseSandbox {
  Contents contents = Contents::full;
  bool needs_healthy_guest = false;
};

struct ConnectSandbox {
  // None: a running sandbox keeps its deadline, and a paused one gets what it had left, or 5 min.
  std::optional<std::chrono::seconds> timeout;
  Contents contents = Contents::full;    // `disk` boots a paused sandbox, and drops its memory.
  bool only_if_paused = false;           // A running one is then Code::conflict.
  std::optional<bool> pause_on_timeout;  // Changes the lifecycle of a sandbox that it resumes.
};

struct Connected {
  Sandbox sandbox;
  bool resumed = false;
};

struct ForkSandbox {
  size_t count = 1;
  std::optional<std::chrono::seconds> timeout;  // Of each child. None: no deadline.
  bool inherit_secrets = false;
  std::string who;                   // For the audit log.
  std::optional<CheckpointId> from;  // One of the source's. None: its present.
};

// The end of the message of a resume that is refused because the guest hung before its pause.
inline constexpr std::string_view unresponsive_at_pause =
    "its guest did not answer when it was paused; resume it without its memory, from the disk";

struct ListSandboxes {
  SandboxFilter filter;
  ListOrder order = ListOrder::newest_first;
  size_t limit = max_sandboxes_per_page;
  std::string page_token;  // Empty for the first page.
};

struct SandboxPage {
  std::vector<SandboxDetail> sandboxes;
  std::string next_token;  // Empty on the last page. Letters, digits and "-".
};

// What callers do with sandboxes. Arguments are checked here, against model/limits.h.
//
// A sandbox that does not exist, or is another project's, is Code::not_found. One that has ended
// is Code::gone, with the reason, for a day. A call that needs a sandbox running waits out a pause,
// resume or recovery that is under way, and wakes one that wakes on access; any other paused
// sandbox is Code::gone to it. Any call may be cancelled.
class Sandboxes {
 public:
  Sandboxes(Parts& parts, Sizes& sizes) : parts_(parts), sizes_(sizes) {}

  // Returns once the guest answers. If it fails or is cancelled, no sandbox is left and its
  // idempotency key is free again. The same key and request give the first call's sandbox.
  //   Code::not_found            there is no such template
  //   Code::forbidden            the network policy is beyond the project's ceiling, or the
  //                              project's key is revoked
  //   Code::conflict             the key was used for a different request
  //   Code::already_exists       the key's first call has not finished
  //   Code::exhausted, no_space  the node is full
  //   Code::unavailable          the server is stopping, the sandbox was ended as it started, or
  //                              the template is being prepared in that size
  Task<Result<Sandbox>> create(ProjectId project, CreateSandbox request);

  // Children of one checkpoint, with the source's metadata, environment, network policy and
  // lifecycle. The source stays as it is, running or paused. Each child fails or starts by itself.
  Task<Result<std::vector<Result<Sandbox>>>> fork(ProjectId project, SandboxId id,
                                                  ForkSandbox request);

  // Running or paused. Wakes nothing.
  Task<Result<SandboxDetail>> get(ProjectId project, SandboxId id);

  // One that matches throughout the paging is listed exactly once.
  Task<Result<SandboxPage>> list(ProjectId project, ListSandboxes request);

  // Resumes the sandbox if it is paused, and moves a running one's deadline to `timeout` from now
  // if that is later. One that has no deadline keeps none. A resume that fails leaves it paused:
  //   Code::conflict             its checkpoint cannot be used, and the message says what can
  //   Code::exhausted, no_space  the node is full
  //   Code::unavailable          the object store is out of reach
  Task<Result<Connected>> connect(ProjectId project, SandboxId id, ConnectSandbox request);

  // Returns once its state is durable and its VM has ended. One that fails leaves it running:
  //   Code::conflict     it is paused already
  //   Code::unavailable  the guest does not answer, and has to
  //   Code::no_space     the node's disk is full
  Task<Result<void>> pause(ProjectId project, SandboxId id, PauseSandbox request);

  Task<Result<void>> set_paused_retention(ProjectId project, SandboxId id,
                                          std::optional<std::chrono::seconds> retention);

  // What the node is doing for it that may take long: "fetching its checkpoint: 40%". Or nothing.
  Task<Result<std::optional<std::string>>> progress(Sandbox sandbox);

  // Moves the deadline to `timeout` from now, be that sooner or later.
  Task<Result<Sandbox>> set_timeout(ProjectId project, SandboxId id, std::chrono::seconds timeout);

  // Succeeds once the wish is durable and the node has been asked; if the node failed, it is asked
  // again in the background.
  Task<Result<void>> kill(ProjectId project, SandboxId id);

  // The newest `max_events_per_sandbox`, oldest first. An ended sandbox has them too.
  Task<Result<std::vector<SandboxEvent>>> events(ProjectId project, SandboxId id);

  // A running sandbox, without its metadata.
  Task<Result<Sandbox>> find(ProjectId project, SandboxId id);

  // These find a running or paused sandbox of any project, and wake nothing. After find_by_id(),
  // check the access token. Then call wake().
  Task<Result<Sandbox>> find_by_id(SandboxId id);
  Task<Result<Sandbox>> find_by_token(std::string access_token);
  // Tries the token of every sandbox: for a signed URL, which names none.
  Task<Result<Sandbox>> find_by_token_that(std::function<bool(const std::string&)> matches);

  // Gives the sandbox once it runs. It costs nothing if the record says that it does.
  Task<Result<Sandbox>> wake(Sandbox sandbox);

  // A new call to the guest of a sandbox that was found above (channel/call.h).
  Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId id, node::Use use);

  Task<Result<NodeStatus>> node_status();

 private:
  Parts& parts_;
  Sizes& sizes_;
};

}  // namespace airlock::control
