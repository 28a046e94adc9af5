#include "control/rounds.h"

#include "base/log.h"

namespace airlock::control {

void Rounds::repeat(const Executor& executor, Duration pause, Round round) {
  ++loops_;
  spawn(executor, run(pause, std::move(round)));
}

Task<void> Rounds::run(Duration pause, Round round) {
  std::string last_failure;
  while (!stopped_ && !co_await changed_.wait_until(deadline_in(pause))) {
    std::string failure;
    try {
      if (auto done = co_await round(); !done) failure = done.error().message;
    } catch (const std::exception& exception) {
      failure = exception.what();
    }
    if (!failure.empty() && failure != last_failure) log::warn("{}: {}", purpose_, failure);
    last_failure = std::move(failure);
  }
  --loops_;
  changed_.notify_all();
}

Task<void> Rounds::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (loops_ > 0) co_await changed_.wait();
}

}  // namespace airlock::control
