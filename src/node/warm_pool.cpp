#include "node/warm_pool.h"

#include <algorithm>

#include "base/log.h"

namespace airlock::node {
namespace {

constexpr Duration first_retry = 500ms;
constexpr Duration longest_retry = 30s;

// The create that took a VM, and its first command, have the CPU and the disk to themselves.
constexpr Duration head_start = 100ms;

Task<void> destroy(std::shared_ptr<Instance> instance) {
  if (const auto destroyed = co_await instance->destroy(); !destroyed) {
    log::warn("destroy a warm VM: {}", destroyed.error().message);
  }
}

pb::Identity stand_in(std::string host_name, std::string user) {
  pb::Identity identity;
  identity.set_host_name(std::move(host_name));
  identity.set_default_user(std::move(user));
  identity.add_environment()->set_name("WARMING");
  return identity;
}

// A clone faults in its memory, and an emulator translates its code, at first use. So this does
// once what a create and its first command will do. The real identity leaves no trace of it.
Task<Result<void>> rehearse(Instance& instance, std::string user, Deadline deadline) {
  CO_TRY(co_await instance.activate(stand_in("warming", user), deadline));
  CO_TRY(co_await instance.gateway()->ready());
  // In somebody's own template these may fail, and the guest be well all the same.
  std::ignore = co_await run_line(instance, user, "HISTFILE= bash -i -l <<<true", Terminal::with);
  std::ignore = co_await run_line(instance, user, "/bin/echo", Terminal::without);
  co_return co_await instance.activate(stand_in("warm", user), deadline);
}

}  // namespace

void WarmPool::start(const Executor& executor) {
  tending_ = true;
  spawn(executor, tend(shared_from_this()));
}

std::shared_ptr<Instance> WarmPool::take() {
  const auto alive = std::ranges::find_if(ready_, [](const auto& vm) { return !vm->death(); });
  if (alive == ready_.end()) return nullptr;
  auto instance = std::move(*alive);
  ready_.erase(alive);
  instance->on_death({});
  return instance;
}

std::shared_ptr<Instance> WarmPool::take_unwanted() {
  const auto dead =
      std::ranges::find_if(ready_, [](const auto& vm) { return vm->death().has_value(); });
  if (dead == ready_.end()) return ready_.size() > (stopped_ ? 0 : wanted_()) ? take() : nullptr;
  auto instance = std::move(*dead);
  ready_.erase(dead);
  log::warn("a warm VM died: {}", *instance->death());
  return instance;
}

Task<Result<void>> WarmPool::warm(Instance& instance) {
  CO_TRY(co_await instance.launch(blueprint_.source));
  const auto deadline = patient_deadline(60s);
  co_return co_await with_deadline(rehearse(instance, user_, deadline), deadline,
                                   "the guest did not answer in time");
}

Task<Result<void>> WarmPool::add_one() {
  const auto turn = co_await refilling_->lock();
  if (stopped_ || ready_.size() >= wanted_()) co_return ok();
  auto machine = blueprint_.machine;
  machine.id = VmId::generate();
  warming_ = std::make_shared<Instance>(host_, std::move(machine));
  const auto warmed = co_await warm(*warming_);
  auto instance = std::exchange(warming_, nullptr);
  if (warmed) {
    instance->on_death([this] { reconsider(); });
    ready_.push_back(std::move(instance));
  } else {
    co_await destroy(std::move(instance));
  }
  co_return warmed;
}

// One at a time, so that refilling never takes more than a core from running sandboxes.
Task<void> WarmPool::tend(std::shared_ptr<WarmPool> self) {
  auto retry = first_retry;
  for (bool was_full = false;;) {
    if (auto unwanted = self->take_unwanted()) {
      co_await destroy(std::move(unwanted));
    } else if (self->stopped_) {
      break;
    } else if (self->ready_.size() >= self->wanted_()) {
      // A disk that has room again does not say so.
      co_await self->changed_.wait_until(deadline_in(5s));
      was_full = true;
    } else if (std::exchange(was_full, false)) {
      co_await sleep_for(head_start);
    } else if (const auto added = co_await self->add_one()) {
      retry = first_retry;
    } else if (!self->stopped_) {
      log::warn("refill the warm pool: {}", added.error().message);
      const auto until = deadline_in(retry);
      while (!self->stopped_ && co_await self->changed_.wait_until(until)) continue;
      retry = std::min(2 * retry, longest_retry);
    }
  }
  self->tending_ = false;
  self->changed_.notify_all();
}

Task<void> WarmPool::stop() {
  stopped_ = true;
  if (warming_) warming_->hang_up("the server is stopping");
  changed_.notify_all();
  while (tending_) co_await changed_.wait();
}

}  // namespace airlock::node
