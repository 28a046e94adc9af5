#include "node/shelf.h"

#include "base/file.h"
#include "base/on_exit.h"
#include "base/workers.h"
#include "storage/checkpoints.h"

namespace airlock::node {

Task<Shelf::Hold> Shelf::hold(CheckpointId id) {
  while (removing_.contains(id)) co_await removed_.wait();
  if (is_held(id)) co_return holds_.at(id).lock();
  const Hold hold(this, [self = shared_from_this(), id](const void*) { self->holds_.erase(id); });
  holds_.emplace(id, hold);
  co_return hold;
}

bool Shelf::is_held(const CheckpointId& id) const { return holds_.contains(id); }

Task<Result<bool>> Shelf::remove(CheckpointId id) {
  while (removing_.contains(id)) co_await removed_.wait();
  if (is_held(id)) co_return false;
  removing_.insert(id);
  const OnExit done([&] {
    removing_.erase(id);
    removed_.notify_all();
  });
  CO_TRY(co_await offload([&]() -> Result<void> {
    TRY(storage::abandon_checkpoint(layout_, id));  // Of a fetch that was cancelled.
    TRY(discard_folder(layout_.checkpoint(id)));
    // Or a loss of power would bring back a checkpoint that the database has forgotten.
    return sync_path(layout_.checkpoints());
  }));
  co_return true;
}

}  // namespace airlock::node
