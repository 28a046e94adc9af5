#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "base/task.h"

namespace airlock {

// Threads for work that blocks. With one thread, jobs run in the order in which they came.
class Workers {
 public:
  explicit Workers(size_t threads);
  ~Workers();

  // Cancellation waits for the job, so the job may use the caller's variables.
  template <class Job>
  Task<std::invoke_result_t<Job>> run(Job job) {
    if constexpr (std::is_void_v<std::invoke_result_t<Job>>) {
      co_await run_erased(std::ref(job));
    } else {
      std::optional<std::invoke_result_t<Job>> result;
      co_await run_erased([&] { result.emplace(job()); });
      co_return std::move(*result);
    }
  }

 private:
  Task<void> run_erased(std::function<void()> job);

  struct Threads;
  std::unique_ptr<Threads> threads_;
};

Workers& shared_workers();

// Runs a job that blocks away from the event loop.
template <class Job>
auto offload(Job job) {
  return shared_workers().run(std::move(job));
}

}  // namespace airlock
