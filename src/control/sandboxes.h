#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "control/options.h"
#include "model/limits.h"
#include "model/sandbox.h"
#include "node/service.h"

namespace airlock::database {
class Database;
}

namespace airlock::control {

class Reconciler;

struct CreateSandbox {
  std::string template_name = "base";
  std::optional<std::chrono::seconds> timeout;  // Counted from when it runs. None: no deadline.
  Metadata metadata;
  Environment environment;
  std::optional<std::string> idempotency_key;
  egress::Policy network;
};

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
// is Code::gone, with the reason, for a day. Any call may be cancelled.
class Sandboxes {
 public:
  Sandboxes(std::shared_ptr<database::Database> database, std::shared_ptr<Reconciler> reconciler,
            node::Service& node, Clock now);

  // Returns once the guest answers. If it fails or is cancelled, no sandbox is left and its
  // idempotency key is free again. The same key and request give the first call's sandbox.
  //   Code::not_found            there is no such template
  //   Code::forbidden            the network policy is beyond the project's ceiling
  //   Code::conflict             the key was used for a different request
  //   Code::already_exists       the key's first call has not finished
  //   Code::exhausted, no_space  the node is full
  //   Code::unavailable          the server is stopping, or the sandbox was ended as it started
  Task<Result<Sandbox>> create(ProjectId project, CreateSandbox request);

  Task<Result<SandboxDetail>> get(ProjectId project, SandboxId id);

  // Running sandboxes. One that runs throughout the paging is listed exactly once.
  Task<Result<SandboxPage>> list(ProjectId project, ListSandboxes request);

  // Moves the deadline to `timeout` from now, if that is later. Having none is latest of all.
  Task<Result<Sandbox>> connect(ProjectId project, SandboxId id, std::chrono::seconds timeout);

  // Moves the deadline to `timeout` from now, be that sooner or later.
  Task<Result<Sandbox>> set_timeout(ProjectId project, SandboxId id, std::chrono::seconds timeout);

  // Succeeds once the wish is durable and the node has been asked; if the node failed, it is asked
  // again in the background.
  Task<Result<void>> kill(ProjectId project, SandboxId id);

  // The newest `max_events_per_sandbox`, oldest first. An ended sandbox has them too.
  Task<Result<std::vector<SandboxEvent>>> events(ProjectId project, SandboxId id);

  // A running sandbox, without its metadata.
  Task<Result<Sandbox>> find(ProjectId project, SandboxId id);

  // These find a running sandbox of any project. After find_by_id(), check the access token.
  Task<Result<Sandbox>> find_by_id(SandboxId id);
  Task<Result<Sandbox>> find_by_token(std::string access_token);
  // Tries the token of every running sandbox: for a signed URL, which names none.
  Task<Result<Sandbox>> find_by_token_that(std::function<bool(const std::string&)> matches);

  // A new call to the guest of a sandbox that was found above (channel/call.h).
  Task<Result<std::unique_ptr<channel::Stream>>> open(SandboxId id);

  // Its `templates` are all that there are.
  Task<Result<node::Status>> node_status();
  // By any of its names: `base`, `base:default`, `e2bdev/base`.
  Task<Result<Template>> find_template(std::string name);

 private:
  friend class Control;
  Task<Result<void>> end_all();

  enum class Move { only_later, either_way };
  Task<Result<Sandbox>> move_deadline(ProjectId project, SandboxId id, std::chrono::seconds timeout,
                                      Move move);

  std::shared_ptr<database::Database> database_;
  std::shared_ptr<Reconciler> reconciler_;
  node::Service& node_;
  Clock now_;
  bool closed_ = false;
};

}  // namespace airlock::control
