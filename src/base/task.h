#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/this_coro.hpp>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/clock.h"
#include "base/result.h"

// Each process has one event loop on one thread, so its state needs no locks.
//
// A task reports failure as a value. It is cancelled only by race() and with_deadline(), and then
// unwinds by an exception from its current or next co_await: clean up in destructors.
// A task's parameters must outlive it, so one that is spawned takes them by value.
namespace airlock {

template <class T>
using Task = boost::asio::awaitable<T>;
using Executor = boost::asio::any_io_executor;
inline constexpr boost::asio::this_coro::executor_t this_executor;

// Runs an event loop on this thread until the task ends.
void run_loop(Task<void> task);

// Starts a task that nobody waits for, once the caller has suspended. It must own what it touches.
void spawn(const Executor& executor, Task<void> task);

Task<void> sleep_until(Deadline deadline);
inline Task<void> sleep_for(Duration wait) { return sleep_until(deadline_in(wait)); }

// Ends only by being cancelled.
inline Task<void> forever() { return sleep_until(Deadline::max()); }

enum class Winner { first, second };

// Runs both until one ends, then cancels the other and waits for it to unwind.
Task<Winner> race(Task<void> first, Task<void> second);

// Runs both to their ends.
Task<void> both(Task<void> first, Task<void> second);

// Adapts a task with a value for race(), both() and run_loop().
template <class T>
Task<void> store(Task<T> task, std::optional<T>& slot) {
  slot.emplace(co_await std::move(task));
}

template <class T>
T run_loop(Task<T> task) {
  std::optional<T> result;
  run_loop(store(std::move(task), result));
  return std::move(*result);
}

// Gives the task's result, or nothing if `interruption` ended first. A result is never dropped.
template <class T>
Task<std::optional<T>> unless(Task<void> interruption, Task<T> task) {
  std::optional<T> result;
  co_await race(store(std::move(task), result), std::move(interruption));
  co_return result;
}

// Gives the task's result, or Code::timeout with the message `late`.
template <class T>
Task<Result<T>> with_deadline(Task<Result<T>> task, Deadline deadline, std::string late) {
  auto result = co_await unless(sleep_until(deadline), std::move(task));
  if (!result) co_return Failure(Error{Code::timeout, std::move(late)});
  co_return std::move(*result);
}

}  // namespace airlock
