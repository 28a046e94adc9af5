#include "base/workers.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <condition_variable>
#include <future>
#include <mutex>

namespace airlock {

namespace asio = boost::asio;

namespace {

// Keeps a loop from being destroyed while a worker has yet to post to it, or is still doing so.
class JobsInFlight : public asio::execution_context::service {
 public:
  using key_type = JobsInFlight;
  explicit JobsInFlight(asio::execution_context& loop) : service(loop) {}

  void begin() {
    const std::lock_guard lock(mutex_);
    ++count_;
  }
  void end() {
    const std::lock_guard lock(mutex_);
    if (--count_ == 0) none_left_.notify_all();
  }

 private:
  void shutdown() override {
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [this] { return count_ == 0; });
  }

  std::mutex mutex_;
  std::condition_variable none_left_;
  size_t count_ = 0;
};

}  // namespace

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
    auto& jobs = asio::use_service<JobsInFlight>(asio::query(loop, asio::execution::context));
    jobs.begin();
    asio::post(threads_->get_executor(),
               [&packaged, &jobs, loop, resume = std::move(resume)]() mutable {
                 packaged();
                 asio::post(loop, std::move(resume));
                 jobs.end();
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
