#include "api/services.h"

#include "base/on_exit.h"

namespace airlock::api {

Task<Error> EndWatch::until_ended(SandboxId id) {
  constexpr auto interval = 400ms;
  Watched& watched = watched_[id];
  ++watched.waiters;
  const OnExit leave([&] {
    if (--watched.waiters == 0) watched_.erase(id);
  });
  while (!watched.end) {
    co_await sleep_for(interval);
    if (steady_now() < watched.next_look) continue;
    watched.next_look = deadline_in(interval);
    const auto found = co_await sandboxes_.find_by_id(id);
    if (!found && means_no_sandbox(found.error())) {
      watched.end = Error{Code::gone, found.error().message};
    }
  }
  co_return *watched.end;
}

}  // namespace airlock::api
