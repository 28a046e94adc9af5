#pragma once

#include <optional>

#include "node/instance.h"
#include "node/service.h"

namespace airlock::node {

// Takes the checkpoints of one VM, one at a time.
class Recorder {
 public:
  Recorder(Host host, std::shared_ptr<Instance> instance)
      : host_(std::move(host)), instance_(std::move(instance)) {}

  Task<Result<TakenCheckpoint>> take(TakeCheckpoint request);

  // Since the last checkpoint that had these contents. When in doubt, it has.
  Task<bool> has_changed(Contents contents);

 private:
  // How things stood just before a checkpoint.
  struct Mark {
    CheckpointId checkpoint;
    Deadline at;
    std::optional<int64_t> disk_version;
  };

  Task<Result<bool>> settle_guest(const TakeCheckpoint& request);
  Task<Result<std::string>> begin_draft(const TakeCheckpoint& request);
  Task<Result<TakenCheckpoint>> write(const TakeCheckpoint& request, Mark& mark);
  storage::Manifest manifest_for(const TakeCheckpoint& request) const;
  std::string live_disk() const;

  Host host_;
  std::shared_ptr<Instance> instance_;
  std::optional<Mark> last_;
  std::optional<Mark> last_full_;
  Shelf::Hold baseline_;  // The VMM lays its next memory over this one's.
};

}  // namespace airlock::node
