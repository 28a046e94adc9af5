#include "base/task.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <stdexcept>

#include "base/log.h"

namespace airlock {
namespace {

namespace asio = boost::asio;

// Gives the one that ended first, after throwing whatever it threw.
template <class Until>
Task<Winner> run_pair(Task<void> first, Task<void> second, Until until) {
  const auto executor = co_await this_executor;
  auto group = asio::experimental::make_parallel_group(
      asio::co_spawn(executor, std::move(first), asio::deferred),
      asio::co_spawn(executor, std::move(second), asio::deferred));
  const auto [order, first_threw, second_threw] =
      co_await std::move(group).async_wait(until, asio::use_awaitable);
  const std::array threw = {first_threw, second_threw};
  if (threw[order[0]]) std::rethrow_exception(threw[order[0]]);
  if (!std::is_same_v<Until, asio::experimental::wait_for_one> && threw[order[1]]) {
    std::rethrow_exception(threw[order[1]]);
  }
  co_return order[0] == 0 ? Winner::first : Winner::second;
}

void report(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& exception) {
    log::error("a background task threw: {}", exception.what());
  }
}

}  // namespace

void run_loop(Task<void> task) {
  asio::io_context loop(1);
  auto thrown = std::make_exception_ptr(std::logic_error("the loop stopped before its task"));
  asio::co_spawn(loop, std::move(task), [&](const std::exception_ptr& outcome) {
    thrown = outcome;
    loop.stop();
  });
  loop.run();
  if (thrown) std::rethrow_exception(thrown);
}

void spawn(const Executor& executor, Task<void> task) {
  asio::post(executor, [executor, task = std::move(task)]() mutable {
    asio::co_spawn(executor, std::move(task), &report);
  });
}

Task<void> sleep_until(Deadline deadline) {
  asio::steady_timer timer(co_await this_executor, deadline);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<Winner> race(Task<void> first, Task<void> second) {
  return run_pair(std::move(first), std::move(second), asio::experimental::wait_for_one());
}

Task<void> both(Task<void> first, Task<void> second) {
  co_await run_pair(std::move(first), std::move(second), asio::experimental::wait_for_one_error());
}

}  // namespace airlock
