#include "guest/files/watches.h"

#include <fcntl.h>

#include "base/async_fd.h"
#include "base/condition.h"
#include "base/on_exit.h"
#include "base/random.h"
#include "base/text.h"
#include "base/workers.h"
#include "guest/files/folder_watch.h"
#include "guest/limits.h"

namespace airlock::guest {
namespace {

struct Armed {
  FolderWatch watch;
  AsyncFd more;

  Task<Result<pb::FileEvents>> next_batch() {
    return offload([this] { return watch.next_batch(); });
  }
};

// Closing an inotify descriptor waits for the kernel for some milliseconds.
Task<void> disarm(Armed& armed) {
  armed.more.close();
  co_await offload([&] { const FolderWatch closed = std::move(armed.watch); });
}

Task<Result<Armed>> arm(Identity identity, const pb::Watch& call) {
  CO_TRY_LET(watch, co_await offload([&] { return FolderWatch::arm(*identity, call); }));
  Fd copy(fcntl(watch.fd(), F_DUPFD_CLOEXEC, 0));
  if (!copy) co_return fail_errno("watch {}", call.path().path());
  AsyncFd more(co_await this_executor, std::move(copy));
  co_return Armed{std::move(watch), std::move(more)};
}

Task<Result<void>> forward(Armed& armed, Stream& stream) {
  CO_TRY(co_await answer_done(stream));
  for (;;) {
    CO_TRY_LET(batch, co_await armed.next_batch());
    if (batch.events().empty()) {
      CO_TRY(co_await armed.more.wait_readable());
    } else {
      CO_TRY(co_await answer(stream, &pb::Reply::mutable_events, std::move(batch)));
    }
  }
}

}  // namespace

// Collects events as they come, since a new folder must be watched at once, and an entry shows the
// file as it is then.
class Watches::Watcher {
 public:
  explicit Watcher(Armed armed) : armed_(std::move(armed)) {}

  static Task<void> run(std::shared_ptr<Watcher> self) {
    while (!self->failure_ && co_await self->armed_.more.wait_readable()) co_await self->collect();
    const auto lock = co_await self->collecting_.lock();
    if (!self->failure_) self->failure_ = Error{Code::internal, "the watcher has stopped"};
    co_await disarm(self->armed_);
  }

  // Whatever happened before this call is in the queue when it is read.
  Task<Result<pb::FileEvents>> drain() {
    co_await collect();
    if (queue_.empty() && failure_) co_return Failure(*failure_);
    std::string taken;
    while (!queue_.empty() &&
           (taken.empty() || taken.size() + queue_.front().size() <= 2 * batch_bytes)) {
      taken += queue_.front();
      queue_.pop_front();
    }
    queued_bytes_ -= taken.size();
    pb::FileEvents events;
    events.ParseFromString(taken);
    co_return events;
  }

  void stop() {
    failure_ = Error{Code::not_found, "the watcher was removed"};
    armed_.more.close();
  }

 private:
  Task<void> collect() {
    const auto lock = co_await collecting_.lock();
    while (!failure_) {
      const auto batch = co_await armed_.next_batch();
      if (!batch) {
        failure_ = batch.error();
      } else if (batch->events().empty()) {
        co_return;
      } else {
        keep(*batch);
      }
    }
    armed_.more.close();
  }

  void keep(const pb::FileEvents& batch) {
    const std::string bytes = batch.SerializeAsString();
    if (queued_bytes_ + bytes.size() > max_polled_event_bytes) {
      failure_ = Error{Code::exhausted, "events were lost: the watcher was not read often enough"};
      return;
    }
    if (queue_.empty() || queue_.back().size() + bytes.size() > batch_bytes) queue_.emplace_back();
    queue_.back() += bytes;
    queued_bytes_ += bytes.size();
  }

  Armed armed_;
  Mutex collecting_;
  std::deque<std::string> queue_;  // Serialised FileEvents, which merge by being joined.
  size_t queued_bytes_ = 0;
  std::optional<Error> failure_;
};

Result<void> Watches::check_room() const {
  if (calls_under_way_ + watchers_.size() < max_watches) return ok();
  return fail(Code::exhausted, "the sandbox has {} watches, which is its limit", max_watches);
}

Result<std::shared_ptr<Watches::Watcher>> Watches::find(const std::string& id) const {
  const auto found = watchers_.find(id);
  if (found != watchers_.end()) return found->second;
  return fail(Code::not_found, "watcher with id {} not found", printable(id, 64));
}

Task<Result<void>> Watches::stream_events(Stream& stream, Identity identity,
                                          const pb::Watch& call) {
  CO_TRY(check_room());
  ++calls_under_way_;
  OnExit leave([this] { --calls_under_way_; });
  CO_TRY_LET(armed, co_await arm(identity, call));
  const auto outcome = co_await while_wanted(stream, forward(armed, stream));
  co_await disarm(armed);
  co_return outcome;
}

Task<Result<void>> Watches::create_watcher(Stream& stream, Identity identity,
                                           const pb::Watch& call) {
  CO_TRY(check_room());
  ++calls_under_way_;
  OnExit leave([this] { --calls_under_way_; });
  CO_TRY_LET(armed, co_await arm(identity, call));
  const auto watcher = std::make_shared<Watcher>(std::move(armed));
  pb::Watcher made;
  made.set_id(random_name(20));
  watchers_.emplace(made.id(), watcher);
  spawn(co_await this_executor, Watcher::run(watcher));

  const auto told = co_await answer(stream, &pb::Reply::mutable_watcher, made);
  if (!told) {
    watcher->stop();
    watchers_.erase(made.id());
  }
  co_return told;
}

Task<Result<void>> Watches::drain_watcher(Stream& stream, const pb::Watcher& call) {
  CO_TRY_LET(watcher, find(call.id()));
  CO_TRY_LET(events, co_await watcher->drain());
  co_return co_await answer(stream, &pb::Reply::mutable_events, std::move(events));
}

Task<Result<void>> Watches::remove_watcher(Stream& stream, const pb::Watcher& call) {
  CO_TRY_LET(watcher, find(call.id()));
  watcher->stop();
  watchers_.erase(call.id());
  co_return co_await answer_done(stream);
}

}  // namespace airlock::guest
