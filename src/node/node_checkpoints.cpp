// The calls of a Node that are about checkpoints.

#include "base/log.h"
#include "base/on_exit.h"
#include "base/workers.h"
#include "node/built_ins.h"
#include "node/node.h"
#include "node/origins.h"
#include "node/recorder.h"
#include "node/warm_pools.h"
#include "storage/checkpoints.h"
#include "storage/room.h"

namespace airlock::node {

Result<Node::HeldPtr> Node::find_started(const SandboxId& id, Epoch epoch) const {
  const auto place = held_.find(id);
  if (place == held_.end() || !place->second->running || place->second->doomed ||
      place->second->epoch != epoch) {
    return fail(Code::gone, "sandbox {} is not running", id.str());
  }
  return place->second;
}

Task<Result<TakenCheckpoint>> Node::checkpoint(TakeCheckpoint request) {
  CO_TRY_LET(held, find_started(request.sandbox, request.epoch));
  // What room is left is kept for pauses and recoveries.
  if (request.purpose == Purpose::run_on) CO_TRY(room_->check());
  // From now on, or control could have it removed while it waits, and then never hear of it.
  const auto hold = co_await config_.host.shelf->hold(request.id);
  const auto turn = co_await held->busy.lock();
  CO_TRY(find_started(request.sandbox, request.epoch));
  if (request.purpose == Purpose::run_on && held->instance->is_frozen()) {
    co_return fail(Code::conflict, "the sandbox is being paused");
  }
  if (request.purpose == Purpose::pause) CO_TRY(co_await held->instance->thaw());
  co_return co_await held->recorder->take(std::move(request));
}

Task<Result<void>> Node::carry_on(SandboxId id, Epoch epoch) {
  CO_TRY_LET(held, find_started(id, epoch));
  const auto turn = co_await held->busy.lock();
  CO_TRY(find_started(id, epoch));
  co_return co_await held->instance->thaw();
}

Task<Result<bool>> Node::has_changed(SandboxId id, Epoch epoch, Contents contents) {
  CO_TRY_LET(held, find_started(id, epoch));
  const auto recorder = held->recorder;
  co_return co_await recorder->has_changed(contents);
}

Task<Result<Blueprint>> Node::open_for(const SandboxId& sandbox, Origin origin) {
  if (unready_) co_return fail(Code::unavailable, "{}", *unready_);
  const auto entry = fetching_.emplace(sandbox, origin.checkpoint);
  const OnExit done([&] { fetching_.erase(entry); });
  co_return co_await open_origin(config_.host, *archiver_, built_ins_->base(), std::move(origin));
}

Task<Result<void>> Node::prepare(SandboxId id, Origin origin) {
  CO_TRY(co_await open_for(id, std::move(origin)));
  co_return ok();
}

Task<Result<std::optional<int>>> Node::percent_fetched(SandboxId id) {
  const auto entry = fetching_.find(id);
  co_return entry == fetching_.end() ? std::nullopt : archiver_->percent_fetched(entry->second);
}

Task<Result<std::vector<CheckpointId>>> Node::list_checkpoints() {
  CO_TRY_LET(all, co_await offload([&] { return storage::list_checkpoints(config_.host.layout); }));
  std::erase_if(all, [&](const CheckpointId& id) { return templates_.contains(id); });
  co_return std::move(all);
}

Task<Result<bool>> Node::remove_checkpoint(CheckpointId id) {
  if (warm_pools_) warm_pools_->drop(id);
  return config_.host.shelf->remove(std::move(id));
}

Task<Result<void>> Node::set_checkpoint_aside(CheckpointId id) {
  if (config_.host.shelf->is_held(id)) co_return ok();
  CO_TRY_LET(place, co_await offload(
                        [&] { return storage::set_checkpoint_aside(config_.host.layout, id); }));
  log::warn("the database does not know checkpoint {}; it is kept in {}", id.str(), place);
  co_return ok();
}

Task<Result<void>> Node::wipe_free_space() { return config_.host.supervisor->wipe_pool(); }

ArchiveService& Node::archive() { return *archiver_; }

}  // namespace airlock::node
