#include "storage/room.h"

#include "base/file.h"
#include "base/log.h"
#include "base/workers.h"
#include "supervisor/pool_volume.h"

namespace airlock::storage {
namespace {

// New sandboxes leave this to those that are running.
constexpr uint64_t reserve = 256 * MiB;

// Enough to pause a sandbox.
constexpr uint64_t evict_below = 1 * GiB;

}  // namespace

Task<void> Room::watch(std::shared_ptr<Room> self) {
  while (!self->stopped_) {
    co_await self->refresh();
    co_await sleep_for(500ms);
  }
}

Task<void> Room::stop() {
  stopped_ = true;
  co_await looking_.lock();
}

Task<void> Room::refresh() {
  const auto turn = co_await looking_.lock();
  if (stopped_) co_return;
  const auto measure = [this] { return free_space(layout_.pool()).value_or(0); };
  const bool had_room = check().has_value();
  uint64_t free = co_await offload(measure);
  if (free < supervisor::pool_step) {
    const auto grown = co_await supervisor_->grow_pool();
    obstacle_ = grown ? "" : grown.error().message;
    const bool pressed = !grown && free < evict_below;
    if (pressed) co_await evict_(evict_below);
    if (grown || pressed) free = co_await offload(measure);
  }
  free_ = free;
  if (const auto room = check(); had_room && !room) log::warn("{}", room.error().message);
}

Result<void> Room::check() const {
  if (free_ >= reserve) return {};
  return fail(Code::no_space, "the node's disk is full, with {} left for sandboxes: {}",
              human_size(free_), obstacle_);
}

}  // namespace airlock::storage
