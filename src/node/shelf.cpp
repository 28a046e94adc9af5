#include "node/shelf.h"

#include "base/file.h"
#include "base/on_exit.h"
#include "base/workers.h"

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
  const auto folder = layout_.checkpoint(id);
  CO_TRY(co_await offload([&] { return exists(folder) ? discard_folder(folder) : ok(); }));
  co_return true;
}

}  // namespace airlock::node
