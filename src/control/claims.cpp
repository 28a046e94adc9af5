#include "control/claims.h"

#include "database/database.h"
#include "database/replicas.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr Duration longest_wait = 1min;
constexpr Duration longest_pause = 200ms;

}  // namespace

Claims::Hold Claims::hold(std::string subject) {
  if (!replica_) return nullptr;
  auto& known = held_[subject];
  if (auto hold = known.lock()) return hold;
  unwanted_.erase(subject);
  const auto text = std::make_shared<const std::string>(std::move(subject));
  Hold hold(text.get(), [self = shared_from_this(), text](auto*) { self->let_go(*text); });
  known = hold;
  return hold;
}

void Claims::let_go(const std::string& subject) {
  held_.erase(subject);
  if (stopped_) return;
  unwanted_.insert(subject);
  if (!std::exchange(releasing_, true)) spawn(executor_, release_all(shared_from_this()));
}

// Writes run in order, so a claim that is taken again after this one's write was queued stays.
Task<void> Claims::release_all(std::shared_ptr<Claims> self) {
  while (!self->unwanted_.empty() && !self->stopped_) {
    const auto batch = std::exchange(self->unwanted_, {});
    const auto released =
        co_await self->database_->write_unsynced([&](Connection& db) -> Result<void> {
          for (const auto& each : batch) TRY(database::release_claim(db, each, *self->replica_));
          return ok();
        });
    if (released) continue;
    for (const auto& each : batch) {
      if (!self->held_.contains(each)) self->unwanted_.insert(each);
    }
    co_await self->changed_.wait_until(deadline_in(longest_pause));
  }
  self->releasing_ = false;
  self->changed_.notify_all();
}

Result<void> Claims::take(Connection& db, const Hold& hold) const {
  if (!replica_) return ok();
  TRY_LET(taken, database::take_claim(db, *hold, *replica_));
  return taken ? ok() : fail(Code::conflict, "another replica is at work on {}", *hold);
}

Task<Result<void>> Claims::try_taking(Hold hold) const {
  if (!replica_) co_return ok();
  co_return co_await database_->write_unsynced([&](Connection& db) { return take(db, hold); });
}

Task<Result<void>> Claims::wait_for(Hold hold) const {
  const Deadline deadline = patient_deadline(longest_wait);
  for (Duration pause = 5ms;; pause = std::min(2 * pause, longest_pause)) {
    const auto taken = co_await try_taking(hold);
    if (taken || taken.error().code != Code::conflict) co_return taken;
    if (stopped_ || steady_now() > deadline) {
      co_return fail(Code::unavailable, "{}", taken.error().message);
    }
    co_await sleep_for(pause);
  }
}

Task<void> Claims::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (releasing_) co_await changed_.wait();
}

}  // namespace airlock::control
