#include "base/workers.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <future>

namespace airlock {

namespace asio = boost::asio;

struct Workers::Threads : asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(size_t threads) : threads_(std::make_unique<Threads>(threads)) {}

Workers::~Workers() { threads_->join(); }

Task<void> Workers::run_erased(std::function<void()> job) {
  std::packaged_task<void()> packaged(std::move(job));
  auto done = packaged.get_future();
  const auto loop = co_await this_executor;
  auto start = [&](auto resume) {
    auto busy = asio::prefer(loop, asio::execution::outstanding_work.tracked);
    asio::post(threads_->get_executor(), [&packaged, busy, resume = std::move(resume)]() mutable {
      packaged();
      asio::post(busy, std::move(resume));
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void()>(start, asio::use_awaitable);
  done.get();
}

Workers& shared_workers() {
  static Workers workers(8);
  return workers;
}

}  // namespace airlock
