#include "api/services.h"

#include "base/on_exit.h"

namespace airlock::api {

Task<Error> EndWatch::until_ended(SandboxId id, const size_t* openings) {
  constexpr auto interval = 400ms;
  Watched& watched = watched_[id];
  ++watched.waiters;
  const OnExit leave([&] {
    if (--watched.waiters == 0) watched_.erase(id);
  });
  std::optional<Epoch> epoch;
  for (bool was_opening = false;;) {
    co_await sleep_for(interval);
    // What was last seen may be as old as one interval.
    const bool is_opening = openings != nullptr && *openings > 0;
    if (std::exchange(was_opening, is_opening) || is_opening) {
      epoch.reset();
      continue;
    }
    if (steady_now() >= watched.next_look) {
      watched.next_look = deadline_in(interval);
      watched.latest = co_await sandboxes_.find_by_id(id);
    }
    if (!watched.latest) continue;
    const Result<Sandbox>& found = *watched.latest;
    if (!found && means_no_sandbox(found.error()))
      co_return Error{Code::gone, found.error().message};
    if (!found) continue;
    // Until a VM has been seen, the call may be waiting for one.
    const bool has_vm = found->state == SandboxState::running;
    if (epoch ? !has_vm || found->epoch > epoch : found->is_paused()) {
      co_return Error{Code::gone, fmt::format("sandbox {} was paused, or its VM died", id.str())};
    }
    if (has_vm) epoch = found->epoch;
  }
}

}  // namespace airlock::api
