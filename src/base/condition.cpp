#include "base/condition.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/on_exit.h"

namespace airlock {

namespace asio = boost::asio;

struct Condition::Waiter {
  asio::steady_timer timer;
  bool listed = true;  // Once false, the condition may be gone.
};

Condition::~Condition() {
  for (Waiter* waiter : waiters_) waiter->listed = false;
}

Task<void> Condition::wait() { co_await wait_until(Deadline::max()); }

Task<bool> Condition::wait_until(Deadline deadline) {
  Waiter waiter{asio::steady_timer(co_await this_executor, deadline)};
  const auto place = waiters_.insert(waiters_.end(), &waiter);
  OnExit leave([&] {
    if (waiter.listed) waiters_.erase(place);
  });
  const auto [woken] = co_await waiter.timer.async_wait(asio::as_tuple(asio::use_awaitable));
  const auto state = co_await asio::this_coro::cancellation_state;
  if (state.cancelled() != asio::cancellation_type::none) {
    throw boost::system::system_error(asio::error::operation_aborted);
  }
  co_return woken.failed();
}

void Condition::notify_all() {
  for (Waiter* waiter : std::exchange(waiters_, {})) {
    waiter->listed = false;
    waiter->timer.cancel();
  }
}

void Mutex::Unlock::operator()(Mutex* mutex) const {
  mutex->locked_ = false;
  mutex->unlocked_.notify_all();
}

Task<Mutex::Lock> Mutex::lock() {
  while (locked_) co_await unlocked_.wait();
  locked_ = true;
  co_return Lock(this);
}

}  // namespace airlock
