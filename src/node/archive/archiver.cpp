#include "node/archive/archiver.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "node/archive/download.h"
#include "node/archive/upload.h"

namespace airlock::node {
namespace {

// The pool is watched twice a second, and a create may be waiting for that.
constexpr Duration eviction_time = 5s;
constexpr Duration pause_after_failure = 30s;

// btrfs counts a file's blocks as free only once it has committed their removal.
uint64_t settled_free_space(const std::string& folder) {
  if (const auto pool = open_file(folder, O_RDONLY)) syncfs(pool->get());
  return free_space(folder).value_or(0);
}

}  // namespace

Task<void> Archiver::start(Catalogue& catalogue) {
  depot_.catalogue = &catalogue;
  co_await depot_.background.run([] { setpriority(PRIO_PROCESS, gettid(), 10); });
}

Task<Result<void>> Archiver::upload(Upload job) {
  // The node's last steward may not have noticed that it has another.
  const auto turn = co_await uploading_.lock();
  co_return co_await upload_checkpoint(depot_, std::move(job));
}

Task<Result<void>> Archiver::remove_object(std::string key) {
  depot_.packs_seen.erase(key);
  return depot_.store->remove(std::move(key));
}

Task<Result<void>> Archiver::fetch(CheckpointId id) {
  const auto is_here = [&] { return exists(depot_.layout.checkpoint(id)); };
  if (co_await offload(is_here)) co_return ok();
  while (fetching_.contains(id)) co_await fetched_.wait();
  int& percent = fetching_[id];
  const OnExit leave([&] {
    fetching_.erase(id);
    fetched_.notify_all();
  });
  if (co_await offload(is_here)) co_return ok();
  const auto done = co_await download_checkpoint(depot_, id, percent);
  if (!done) co_return wrap(done.error(), "fetch checkpoint {}", id.str());
  co_return ok();
}

std::optional<int> Archiver::percent_fetched(const CheckpointId& id) const {
  const auto entry = fetching_.find(id);
  return entry == fetching_.end() ? std::nullopt : std::optional(entry->second);
}

Task<Result<void>> Archiver::verify(CheckpointId id, ArchiveAccess access) {
  depot_.packs_seen.clear();
  co_return co_await check_stored(id, access);
}

Task<Result<void>> Archiver::check_stored(const CheckpointId& id, const ArchiveAccess& access) {
  CO_TRY_LET(inventory, co_await depot_.load(access.keys, {id, access.project}));
  co_return co_await depot_.check_present(inventory.packs);
}

Task<Result<void>> Archiver::evict(uint64_t bytes) {
  CO_TRY_LET(candidates, co_await depot_.catalogue->list_evictable());
  co_await offload([&] {
    std::erase_if(candidates,
                  [&](const auto& id) { return !exists(depot_.layout.checkpoint(id)); });
  });
  std::erase_if(candidates, [&](const auto& id) { return depot_.shelf->is_held(id); });
  // What is about to be the only copy is looked at afresh.
  if (!candidates.empty()) depot_.packs_seen.clear();
  for (const auto& id : candidates) {
    const auto access = co_await depot_.catalogue->access(id);
    if (!access) continue;  // It has been deleted, or its key is out of reach.
    const auto stored = co_await check_stored(id, *access);
    if (!stored &&
        (stored.error().code == Code::conflict || stored.error().code == Code::not_found)) {
      next_eviction_ = deadline_in(pause_after_failure);
      continue;
    }
    CO_TRY(stored);
    CO_TRY(co_await depot_.shelf->remove(id));
    if (co_await offload([&] { return settled_free_space(depot_.layout.pool()); }) >= bytes) break;
  }
  co_return ok();
}

Task<void> Archiver::evict_until_free(uint64_t bytes) {
  if (steady_now() < next_eviction_) co_return;
  const auto evicted = co_await with_deadline(evict(bytes), patient_deadline(eviction_time), "");
  if (evicted || evicted.error().code == Code::timeout) co_return;
  log::warn("make room in the pool: {}", evicted.error().message);
  next_eviction_ = deadline_in(pause_after_failure);
}

}  // namespace airlock::node
