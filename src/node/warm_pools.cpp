#include "node/warm_pools.h"

namespace airlock::node {

WarmPools::WarmPools(Executor executor, Host host, PoolSettings settings,
                     std::function<Leeway()> leeway)
    : executor_(std::move(executor)),
      host_(std::move(host)),
      settings_(std::move(settings)),
      leeway_(std::move(leeway)) {}

WarmPools::Entry& WarmPools::open(const std::string& name, const Blueprint& blueprint,
                                  const std::string& user) {
  const CheckpointId& checkpoint = blueprint.machine.origin.value();
  const auto [place, is_new] = entries_.try_emplace(
      checkpoint, Entry{blueprint.machine.shape.memory_mib, Demand(settings_.limit_of(name))});
  Entry& entry = place->second;
  if (is_new) {
    entry.pool = std::make_shared<WarmPool>(host_, blueprint, user, refilling_,
                                            [this, &entry] { return wanted(entry); });
    entry.pool->start(executor_);
    spawn(executor_, keep(shared_from_this(), checkpoint));
  }
  return entry;
}

void WarmPools::keep_always(const std::string& name, Blueprint blueprint, std::string user) {
  open(name, blueprint, user).fixed = settings_.limit_of(name);
}

std::shared_ptr<Instance> WarmPools::take(const std::string& name, const Blueprint& blueprint,
                                          const std::string& user) {
  if (stopped_) return nullptr;
  Entry& entry = open(name, blueprint, user);
  entry.demand.record_create(steady_now());
  return entry.pool->take();
}

size_t WarmPools::wanted(const Entry& entry) const {
  auto [spare_mib, may_grow] = leeway_();
  // `base` comes first, and the others share what it leaves.
  for (const auto& [checkpoint, other] : entries_) {
    if (entry.fixed || &other == &entry) continue;
    spare_mib -= std::min(spare_mib, other.memory_mib * other.fixed.value_or(other.pool->size()));
  }
  const size_t count = std::min<size_t>(entry.fixed.value_or(entry.demand.wanted(steady_now())),
                                        spare_mib / entry.memory_mib);
  return may_grow ? count : std::min(count, entry.pool->size());
}

Task<void> WarmPools::keep(std::shared_ptr<WarmPools> self, CheckpointId checkpoint) {
  const Entry& entry = self->entries_.at(checkpoint);
  while (!self->stopped_ && !entry.dropped &&
         (entry.fixed || !entry.demand.is_over(steady_now()))) {
    co_await self->changed_.wait_until(deadline_in(1min));
  }
  co_await entry.pool->stop();
  self->entries_.erase(checkpoint);
  self->changed_.notify_all();
}

void WarmPools::drop(const CheckpointId& checkpoint) {
  const auto found = entries_.find(checkpoint);
  if (found == entries_.end()) return;
  found->second.dropped = true;
  changed_.notify_all();
}

void WarmPools::reconsider() {
  for (const auto& [checkpoint, entry] : entries_) entry.pool->reconsider();
}

size_t WarmPools::size() const {
  size_t count = 0;
  for (const auto& [checkpoint, entry] : entries_) count += entry.pool->size();
  return count;
}

std::map<CheckpointId, size_t> WarmPools::sizes() const {
  std::map<CheckpointId, size_t> all;
  for (const auto& [checkpoint, entry] : entries_) all.emplace(checkpoint, entry.pool->size());
  return all;
}

Task<void> WarmPools::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (!entries_.empty()) co_await changed_.wait();
}

}  // namespace airlock::node
