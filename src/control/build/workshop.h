#pragma once

#include <functional>

#include "control/build/log.h"
#include "control/claims.h"
#include "control/parts.h"
#include "model/templates/recipe.h"
#include "net/message.h"

namespace airlock::control {

// The sandbox that a build works in: one like any other, behind a gateway, but not listed. It
// reaches all that its project's ceiling allows. close() must be called, whatever has happened.
class Workshop {
 public:
  Workshop(const Parts& parts, ProjectId project, BuildLog& log)
      : parts_(parts), project_(std::move(project)), log_(log) {}

  // Boots the template's checkpoint, or else its built-in disk, in place of any earlier sandbox. It
  // waits for room on the node. The template's start command is not run.
  Task<Result<void>> boot(Template source);
  // For a built-in disk: the node that has prepared it.
  void stay_on(NodeId node) { prepared_on_ = std::move(node); }
  bool is_open() const { return sandbox_.has_value(); }

  // The command must read `input`, if there is one, to its end. Its output is logged.
  Task<Result<void>> run(Action action, net::BodyReader* input = nullptr);

  // `record` runs in the transaction that commits the checkpoint, perhaps after a cancellation.
  using Record = std::function<Result<void>(database::Connection&, const CheckpointId&)>;
  Task<Result<CheckpointId>> capture(Contents contents, Record record);

  // Boots it, has its start command become ready, and captures what sandboxes are made from.
  Task<Result<CheckpointId>> bake(Template source, Record record);

  Task<void> close();

 private:
  Task<Result<void>> try_booting(const Template& source);
  Task<Result<Sandbox>> awake() const;
  Task<Result<void>> feed(const Sandbox& sandbox, uint32_t pid, net::BodyReader& input,
                          bool& is_whole) const;
  Task<Result<void>> execute(Action action, net::BodyReader* input,
                             std::function<Task<void>(std::string_view)> sink);
  Task<Result<void>> start_up(const Startup& startup);

  const Parts& parts_;
  ProjectId project_;
  BuildLog& log_;
  std::optional<NodeId> prepared_on_;
  std::optional<SandboxId> sandbox_;
  Claims::Hold claim_;
};

}  // namespace airlock::control
