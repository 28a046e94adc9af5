#pragma once

#include <memory>
#include <vector>

#include "guest/caller.h"
#include "guest/commands/cgroups.h"
#include "guest/commands/history.h"
#include "guest/replies.h"

namespace airlock::guest {

class Process;

// The process calls of guest.proto. Held by shared_ptr.
class Commands : public std::enable_shared_from_this<Commands> {
 public:
  // `cgroups` may be null.
  explicit Commands(CommandCgroups* cgroups);

  Task<Result<void>> start(Stream& stream, Identity identity, const pb::StartProcess& call);
  Task<Result<void>> attach(Stream& stream, const pb::ProcessSelector& call);
  Task<Result<void>> list(Stream& stream);
  Task<Result<void>> write_input(Stream& stream, const pb::WriteInput& call);
  Task<Result<void>> close_stdin(Stream& stream, const pb::ProcessSelector& call);
  Task<Result<void>> signal(Stream& stream, const pb::SignalProcess& call);
  Task<Result<void>> resize(Stream& stream, const pb::ResizeTerminal& call);

  History& history() { return history_; }

 private:
  Task<Result<std::shared_ptr<Process>>> create(Identity identity, const pb::StartProcess& call);
  Result<std::shared_ptr<Process>> find(const pb::ProcessSelector& selector) const;
  void retire(const Process& process);

  CommandCgroups* cgroups_;
  size_t starting_ = 0;
  std::vector<std::shared_ptr<Process>> live_;  // Oldest first.
  History history_;
};

}  // namespace airlock::guest
