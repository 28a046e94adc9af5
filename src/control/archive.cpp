#include "control/archive.h"

#include <algorithm>

#include "base/log.h"
#include "base/metrics.h"
#include "control/lookups.h"
#include "database/archives.h"
#include "database/checkpoints.h"
#include "database/database.h"
#include "database/sandboxes.h"

namespace airlock::control {
namespace {

using database::Connection;

// For a checkpoint that is not in the pool, or whose key is not at hand.
constexpr uint64_t hopeless = UINT64_MAX;

metrics::Counter uploads({"airlock_upload_attempts_total",
                          "Uploads of checkpoints to the object store.",
                          {"outcome"}},
                         {{"uploaded"}, {"failed"}});

// Of its sandbox, the newest uploaded one of each kind.
Result<std::vector<CheckpointId>> relatives_of(Connection& db, const Checkpoint& checkpoint) {
  TRY_LET(history, database::list_history(db, checkpoint.sandbox));
  std::vector<CheckpointId> relatives;
  for (const Contents contents : {Contents::disk, Contents::full}) {
    const auto found = std::ranges::find_if(history, [&](const Checkpoint& each) {
      return each.uploaded_at && each.contents == contents;
    });
    if (found != history.end()) relatives.push_back(found->id);
  }
  return relatives;
}

}  // namespace

Archive::Archive(std::shared_ptr<database::Database> database, NodeId id,
                 node::ArchiveService& node, std::shared_ptr<vault::Keyring> keyring,
                 Options options)
    : database_(std::move(database)),
      id_(std::move(id)),
      node_(node),
      keyring_(std::move(keyring)),
      options_(std::move(options)) {}

void Archive::start(const Executor& executor) {
  running_ = true;
  spawn(executor, run(shared_from_this()));
}

Task<void> Archive::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (running_) co_await changed_.wait();
}

void Archive::notice() {
  noticed_ = true;
  changed_.notify_all();
}

Task<void> Archive::until_stopped() {
  while (!stopped_) co_await changed_.wait();
}

Task<void> Archive::run(std::shared_ptr<Archive> self) {
  const OnExit leave([&] {
    self->running_ = false;
    self->changed_.notify_all();
  });
  co_await race(self->until_stopped(), self->work());
}

Task<void> Archive::work() {
  bool failing = false;
  for (Duration pause = options_.first_retry;;) {
    noticed_ = false;
    Result<bool> busy;
    try {
      busy = co_await do_round();
    } catch (const std::exception& exception) {
      if (stopped_) throw;
      busy = fail(Code::internal, "{}", exception.what());
    }
    if (!busy) {
      if (!std::exchange(failing, true)) log::warn("{}; trying on", busy.error().message);
      co_await sleep_for(std::exchange(pause, std::min(2 * pause, options_.sweep)));
      continue;
    }
    if (std::exchange(failing, false)) log::info("uploads go on");
    pause = options_.first_retry;
    if (*busy || noticed_) continue;
    // A replica is not told of the checkpoints that others take.
    co_await changed_.wait_until(
        deadline_in(options_.replica ? options_.node_tick : options_.sweep));
    // What was not in the pool may have been fetched since.
    if (steady_now() >= next_retry_) {
      next_retry_ = deadline_in(options_.sweep);
      failures_.clear();
    }
  }
}

// A store that is full still removes, and one that may not remove still takes uploads.
Task<Result<bool>> Archive::do_round() {
  const auto collected = collects ? co_await collect() : false;
  CO_TRY_LET(uploaded, co_await upload_next());
  if (uploaded) co_return true;
  co_return collected;
}

Task<Result<bool>> Archive::collect() {
  // A cluster has much to look through, and checkpoints come all the time.
  if (options_.replica && steady_now() < next_collection_) co_return false;
  CO_TRY_LET(found, co_await database_->read(&database::find_unreferenced));
  CO_TRY_LET(keys, co_await database_->write(
                       [&](Connection& db) { return database::collect_garbage(db, found); }));
  for (const auto& key : keys) {
    if (const auto removed = co_await node_.remove_object(key); !removed) {
      co_return wrap(removed.error(), "clear the object store");
    }
    CO_TRY(co_await database_->write_unsynced(
        [&](Connection& db) { return database::record_removed(db, key); }));
  }
  if (keys.empty()) next_collection_ = deadline_in(options_.sweep);
  co_return !keys.empty();
}

Task<Result<bool>> Archive::upload_next() {
  CO_TRY_LET(waiting, co_await database_->read(
                          [&](Connection& db) { return database::list_waiting_uploads(db, id_); }));
  const auto has_key = [&](const ProjectId& project) {
    return keyring_->keys_of(project, vault::KeyUse::encrypt).has_value();
  };
  if (std::erase_if(keyless_, has_key) > 0) failures_.clear();
  auto earlier = std::exchange(failures_, {});
  for (const auto& id : waiting) failures_[id] = earlier[id];
  const auto next =
      std::ranges::min_element(waiting, {}, [&](const auto& id) { return failures_[id]; });
  if (next == waiting.end() || failures_[*next] == hopeless) co_return false;

  const auto done = co_await upload(*next);
  if (done) {
    uploads.add({"uploaded"});
    told_.clear();
    co_return true;
  }
  if (done.error().code == Code::not_found) {
    failures_[*next] = hopeless;
    co_return true;
  }
  uploads.add({"failed"});
  ++failures_[*next];
  std::ignore = co_await tell_owner(*next, done.error());
  co_return wrap(done.error(), "upload checkpoint {}", next->str());
}

Task<Result<void>> Archive::tell_owner(const CheckpointId& id, const Error& failure) {
  CO_TRY_LET(checkpoint,
             co_await database_->read([&](Connection& db) { return require_ready(db, id); }));
  if (!told_.insert(checkpoint.sandbox).second) co_return ok();
  const auto line = fmt::format("checkpoint {} is not uploaded yet: {}", id.str(), failure.message);
  co_return co_await database_->write_unsynced([&, now = options_.now()](Connection& db) {
    return database::add_event(db, checkpoint.sandbox.str(), line, now);
  });
}

Task<Result<void>> Archive::upload(const CheckpointId& id) {
  CO_TRY_LET(checkpoint,
             co_await database_->read([&](Connection& db) { return require_ready(db, id); }));
  CO_TRY_LET(relatives, co_await database_->read(
                            [&](Connection& db) { return relatives_of(db, checkpoint); }));
  const auto keys = keyring_->keys_of(checkpoint.project, vault::KeyUse::encrypt);
  if (!keys) {
    keyless_.insert(checkpoint.project);
    std::ignore = co_await tell_owner(id, keys.error());
    co_return fail(Code::not_found, "its key is not at hand");
  }
  const node::Upload job{id, {checkpoint.project, *keys}, relatives};
  co_return co_await node_.upload(job);
}

}  // namespace airlock::control
