#include "node/node.h"

#include <algorithm>
#include <thread>

#include "base/file.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "base/workers.h"
#include "model/cluster/placement.h"
#include "node/built_ins.h"
#include "node/egress/gateways.h"
#include "node/leftovers.h"
#include "node/origins.h"
#include "node/recorder.h"
#include "node/vigil.h"
#include "node/warm_pools.h"
#include "storage/room.h"

namespace airlock::node {
namespace {

// A restore is bound by the CPU: more at once would only make each of them late.
const size_t max_restores = 2 * std::max(2U, std::thread::hardware_concurrency());

constexpr size_t max_burials = 10'000;

pb::Identity identity_of(const StartSandbox& sandbox) {
  pb::Identity identity;
  identity.set_host_name(sandbox.id.str());
  identity.set_default_user(sandbox.setup.user);
  identity.set_default_folder(sandbox.setup.folder);
  for (const auto& [name, value] : sandbox.environment) {
    auto& variable = *identity.add_environment();
    variable.set_name(name);
    variable.set_value(value);
  }
  return identity;
}

Failure killed_while_starting() {
  return fail(Code::gone, "the sandbox was killed while it started");
}

}  // namespace

Node::Node(Config config) : config_(std::move(config)) {
  Host& host = config_.host;
  host.shelf = std::make_shared<Shelf>(host.layout);
  archiver_ = std::make_shared<Archiver>(host.layout, config_.objects, host.shelf);
}

Task<Result<void>> Node::bring_up(Listener& listener) {
  const auto executor = co_await this_executor;
  const auto& host = config_.host;
  listener_ = &listener;
  host.gateways->lender = &listener;
  CO_TRY_LET(cgroup_limits, co_await host.supervisor->greet());
  cgroup_limits_ = cgroup_limits;
  CO_TRY_LET(adopted, co_await adopt_leftovers(host));
  co_await archiver_->start(listener.catalogue());
  room_ = std::make_shared<storage::Room>(
      host.layout, host.supervisor,
      [archiver = archiver_](uint64_t bytes) { return archiver->evict_until_free(bytes); });
  co_await room_->refresh();
  for (const auto& [tenant, instance] : adopted) {
    const auto held = std::make_shared<Held>();
    held->epoch = tenant.epoch;
    held->memory_mib = instance->machine().shape.memory_mib;
    held->instance = instance;
    admitted_mib_ += held->memory_mib;
    held_.emplace(tenant.sandbox, held);
    mark_running(executor, tenant.sandbox, *held);
  }
  room_->start(executor);

  const auto chosen = co_await choose_backend();
  CO_TRY_LET(templates, co_await find_templates(host));
  templates_ = templates;
  if (!chosen) {
    if (held_.empty()) co_return chosen;
    // The sandboxes that are here must stay within reach, if only to be killed.
    unready_ = "no sandbox can be made until the server is restarted: " + chosen.error().message;
    co_return ok();
  }
  CO_TRY_LET(runtimes, co_await listener.runtimes_in_use());
  CO_TRY(
      co_await collect_unused(host, built_ins_->base(), adopted, templates_, std::move(runtimes)));
  CO_TRY_LET(installed, co_await offload([&] { return list_folder(host.layout.runtimes()); }));
  runtimes_ = installed;
  co_return co_await start_warming();
}

// Warm VMs use only what sandboxes leave over, the CPU as well as the memory.
Task<Result<void>> Node::start_warming() {
  const Template& base = built_ins_->base().description;
  const StartSandbox typical{
      .id = SandboxId::generate(), .template_id = base.id, .shape = base.shape};
  CO_TRY_LET(blueprint, co_await built_ins_->blueprint_for(typical));
  const Executor executor = co_await this_executor;
  warm_pools_ = std::make_shared<WarmPools>(executor, config_.host, config_.pool, [this] {
    const uint64_t capacity = config_.memory_capacity_mib;
    return WarmPools::Leeway{capacity - std::min(capacity, admitted_mib_),
                             restoring_ == 0 && room_->check()};
  });
  warm_pools_->keep_always(base.name, blueprint, base.setup.user);
  co_return ok();
}

Task<Result<void>> Node::choose_backend() {
  std::vector<std::string> failures;
  for (const auto& choice : config_.backends) {
    backend_ = choice;
    auto base = co_await boot_template(config_.host, built_in_templates(choice.backend).front(),
                                       choice.backend, config_.runtime, config_.base_image);
    if (base) {
      built_ins_ = std::make_shared<BuiltIns>(config_.host, std::move(*base));
      if (!failures.empty()) backend_.reason += fmt::format(" ({})", join(failures, "; "));
      co_return ok();
    }
    // Only a backend that has never run a guest here may cost the host its isolation.
    co_await room_->refresh();
    CO_TRY(room_->check());
    failures.push_back(fmt::format("{}: {}", to_string(choice.backend), base.error().message));
    const bool has_run = std::ranges::any_of(held_, [&](const auto& entry) {
      return entry.second->instance->machine().backend == choice.backend;
    });
    if (base.error().code != Code::unsupported || has_run) break;
  }
  co_return fail(Code::unavailable, "{}", join(failures, "; "));
}

Task<void> Node::shutdown() {
  if (std::exchange(listener_, nullptr) == nullptr) co_return;
  config_.host.gateways->lender = nullptr;
  if (room_) co_await room_->stop();
  // A boot that was cut short, as that of bring_up() may have been, leaves its VM.
  const bool cut_short = !warm_pools_ || co_await built_ins_->stop();
  if (warm_pools_) co_await warm_pools_->stop();
  if (!cut_short) co_return;
  if (const auto cleared = co_await clear_unassigned(config_.host); !cleared) {
    log::warn("{}", cleared.error().message);
  }
}

Task<Result<Preparation>> Node::prepare_template(TemplateId id, Size size) {
  if (unready_) co_return fail(Code::unavailable, "{}", *unready_);
  // Its first boot is not admitted as a sandbox is.
  if (size.memory_mib > std::max<uint64_t>(config_.memory_capacity_mib, 1024)) {
    co_return fail(Code::exhausted, "the node has {} MiB of memory for all its sandboxes",
                   config_.memory_capacity_mib);
  }
  co_return co_await built_ins_->prepare(std::move(id), size);
}

Task<Result<void>> Node::admit(Held& held, uint64_t memory_mib) {
  if (!room_->check()) co_await room_->refresh();
  CO_TRY(room_->check());
  const auto deadline = deadline_in(admission_wait);
  ++waiting_;
  OnExit leave([this] { --waiting_; });
  while (!held.doomed && admitted_mib_ + memory_mib > config_.memory_capacity_mib) {
    if (waiting_ > max_waiting_creates || !co_await changed_.wait_until(deadline)) {
      co_return fail(Code::exhausted,
                     "the node is full: sandboxes have {} of its {} MiB of memory, and this one "
                     "needs {}",
                     admitted_mib_, config_.memory_capacity_mib, memory_mib);
    }
  }
  if (held.doomed) co_return killed_while_starting();
  held.memory_mib = memory_mib;
  admitted_mib_ += memory_mib;
  co_return ok();
}

Task<Result<void>> Node::launch(Held& held, const StartSandbox& sandbox, Blueprint blueprint) {
  // Each restore ahead of this one has a deadline, and admission bounds their number.
  while (!held.doomed && restoring_ >= max_restores) co_await changed_.wait();
  if (held.doomed) co_return killed_while_starting();
  ++restoring_;
  OnExit leave([this] {
    --restoring_;
    changed_.notify_all();
  });
  held.instance = std::make_shared<Instance>(config_.host, blueprint.machine);
  Instance& instance = *held.instance;
  CO_TRY(co_await instance.launch(std::move(blueprint.source)));
  auto identity = identity_of(sandbox);
  if (blueprint.machine.origin) {
    co_return co_await instance.activate(std::move(identity), patient_deadline(30s));
  }
  CO_TRY(co_await await_boot(instance, std::move(identity)));
  // The disk is the guest's own, and whatever it has made of it, its files must stay in reach.
  auto settled = co_await trust_gateways(instance, config_.host);
  if (!settled) log::warn("sandbox {}: {}", sandbox.id.str(), settled.error().message);
  if (sandbox.setup.startup.command.empty()) co_return ok();
  settled = co_await begin_startup(instance, sandbox.setup.startup);
  if (!settled)
    log::warn("sandbox {}: its start command: {}", sandbox.id.str(), settled.error().message);
  co_return ok();
}

Task<void> Node::until_doomed(const Held& held) {
  while (!held.doomed) co_await changed_.wait();
}

Task<Result<Blueprint>> Node::blueprint_for(const StartSandbox& sandbox) {
  if (!sandbox.origin) co_return co_await built_ins_->blueprint_for(sandbox);
  CO_TRY_LET(blueprint, co_await open_for(sandbox.id, *sandbox.origin));
  if (!blueprint.machine.origin) blueprint.machine.shape = sandbox.shape;
  co_return std::move(blueprint);
}

Task<Result<void>> Node::provide_vm(Held& held, const StartSandbox& sandbox) {
  auto opened = co_await unless(until_doomed(held), blueprint_for(sandbox));
  if (!opened) co_return killed_while_starting();
  CO_TRY_LET(blueprint, std::move(*opened));
  CO_TRY(co_await admit(held, blueprint.machine.shape.memory_mib));
  if (sandbox.pool && blueprint.machine.origin) {
    held.instance = warm_pools_->take(*sandbox.pool, blueprint, sandbox.setup.user);
    if (held.instance) {
      const auto activated =
          co_await held.instance->activate(identity_of(sandbox), patient_deadline(10s));
      if (activated) ++pool_hits_;
      if (activated || held.doomed) co_return activated;
      log::warn("a warm VM failed: {}", activated.error().message);
      CO_TRY(co_await held.instance->destroy());
    }
    ++pool_misses_;
  }
  co_return co_await launch(held, sandbox, std::move(blueprint));
}

Task<Result<void>> Node::start(StartSandbox sandbox) {
  if (unready_) co_return fail(Code::unavailable, "{}", *unready_);
  if (const auto dead = buried_.find(sandbox.id);
      dead != buried_.end() && dead->second >= sandbox.epoch)
    co_return killed_while_starting();
  const auto [place, fresh] = held_.try_emplace(sandbox.id, std::make_shared<Held>());
  const auto held = place->second;
  if (fresh) held->epoch = sandbox.epoch;
  if (held->epoch != sandbox.epoch) {
    co_return fail(Code::conflict, "the node holds epoch {} of sandbox {}, not {}", held->epoch,
                   sandbox.id.str(), sandbox.epoch);
  }
  const auto turn = co_await held->busy.lock();
  if (held->doomed) co_return killed_while_starting();
  if (held->running) co_return ok();

  auto started = co_await provide_vm(*held, sandbox);
  if (started) {
    held->networked = true;
    const bool overtaken = held->rights.revision > sandbox.rights.revision;
    started = co_await held->instance->gateway()->enforce(
        sandbox.id, overtaken ? held->rights : sandbox.rights);
  }
  if (started) started = co_await held->instance->assign({sandbox.id, sandbox.epoch});
  if (started && held->instance->death()) {
    started = fail(Code::internal, "{}", *held->instance->death());
  }
  if (started && held->doomed) started = killed_while_starting();
  if (started) {
    mark_running(co_await this_executor, sandbox.id, *held);
    warm_pools_->reconsider();
    co_return ok();
  }
  if (!held->doomed && started.error().code == Code::gone) started.error().code = Code::internal;
  held->doomed = true;
  if (held->instance) {
    const auto destroyed = co_await held->instance->destroy();
    if (!destroyed) log::error("clean up after a failed start: {}", destroyed.error().message);
    // It stays listed, so that control asks for its end again.
    if (!destroyed) co_return started;
  }
  forget(sandbox.id, *held);
  co_return started;
}

// Null until the sandbox has a network.
std::shared_ptr<GatewayKeeper> Node::gateway_of(const SandboxId& id) const {
  const auto place = held_.find(id);
  if (place == held_.end() || !place->second->networked) return nullptr;
  return place->second->instance->gateway();
}

Task<Result<void>> Node::enforce(SandboxId id, Epoch epoch, egress::Rights rights) {
  const auto place = held_.find(id);
  if (place == held_.end()) co_return fail(Code::gone, "sandbox {} is not running", id.str());
  Held& held = *place->second;
  if (held.epoch != epoch) {
    co_return fail(Code::conflict, "the node holds another epoch of sandbox {}", id.str());
  }
  if (const auto gateway = gateway_of(id))
    co_return co_await gateway->enforce(id, std::move(rights));
  // A restored guest acts at once, so it must not have the earlier rights even for a moment.
  if (rights.revision > held.rights.revision) held.rights = std::move(rights);
  co_return ok();
}

Task<Result<std::vector<SandboxDecisions>>> Node::take_decisions(std::optional<SandboxId> sandbox) {
  if (const auto gateway = sandbox ? gateway_of(*sandbox) : nullptr) {
    co_await gateway->gather_decisions(patient_deadline(2s));
  }
  co_return config_.host.gateways->take_decisions();
}

void Node::mark_running(const Executor& executor, const SandboxId& id, Held& held) {
  held.running = held.networked = true;
  held.recorder = std::make_shared<Recorder>(config_.host, held.instance);
  held.instance->activity().touch();
  keep_vigil(executor, held.instance, config_.lifecycle);
  held.instance->on_death([this, executor, id, epoch = held.epoch, instance = held.instance.get()] {
    log::warn("sandbox {} died: {}", id.str(), *instance->death());
    if (listener_ != nullptr)
      spawn(executor, listener_->sandbox_died({id, epoch, instance->death()}));
  });
}

void Node::forget(const SandboxId& id, Held& held) {
  admitted_mib_ -= std::exchange(held.memory_mib, 0);
  held.recorder.reset();
  held.instance.reset();
  const auto place = held_.find(id);
  if (place != held_.end() && place->second.get() == &held) held_.erase(place);
  changed_.notify_all();
  if (warm_pools_) warm_pools_->reconsider();
}

Task<Result<void>> Node::end(SandboxId id, HeldPtr held, Disk disk) {
  held->doomed = true;
  const auto instance = held->instance;
  if (instance) {
    instance->hang_up(instance->is_frozen() ? "the sandbox was paused" : "the sandbox was killed");
  }
  changed_.notify_all();
  // This cuts short a checkpoint that is under way.
  if (instance && held->running) CO_TRY(co_await instance->end_vmm());
  const auto turn = co_await held->busy.lock();
  if (held->instance && disk == Disk::removed) CO_TRY(co_await held->instance->destroy());
  if (held->instance && disk == Disk::kept) {
    CO_TRY_LET(place, co_await held->instance->set_aside());
    log::warn("the database does not have sandbox {} on this node; its disk is kept in {}",
              id.str(), place);
  }
  forget(id, *held);
  co_return ok();
}

void Node::bury(const SandboxId& id, Epoch epoch) {
  const auto [place, is_new] = buried_.try_emplace(id, epoch);
  place->second = std::max(place->second, epoch);
  if (is_new) burials_.push_back(id);
  if (burials_.size() <= max_burials) return;
  buried_.erase(burials_.front());
  burials_.pop_front();
}

Task<Result<void>> Node::destroy(SandboxId id, Epoch epoch) {
  bury(id, epoch);
  const auto place = held_.find(id);
  if (place == held_.end()) co_return ok();
  if (place->second->epoch > epoch) {
    co_return fail(Code::conflict, "the node holds a later epoch of sandbox {}", id.str());
  }
  co_return co_await end(id, place->second, Disk::removed);
}

Task<Result<void>> Node::set_aside(SandboxId id, Epoch epoch) {
  const auto place = held_.find(id);
  if (place == held_.end() || place->second->epoch != epoch) co_return ok();
  co_return co_await end(id, place->second, Disk::kept);
}

Task<Result<void>> Node::set_all_aside() {
  while (!held_.empty()) {
    const auto [id, held] = *held_.begin();
    CO_TRY(co_await end(id, held, Disk::kept));
  }
  co_return ok();
}

void Node::extend_lease(Deadline until) {
  config_.host.gateways->lease = until;
  for (const auto& [id, held] : held_) {
    if (held->instance) held->instance->gateway()->notice_lease();
  }
}

Task<Result<std::vector<HeldSandbox>>> Node::list() {
  std::vector<HeldSandbox> sandboxes;
  for (const auto& [id, held] : held_) {
    if (!held->instance || !(held->running || held->doomed)) continue;
    auto death = held->instance->death();
    if (!death && !held->running) death = "it did not start";
    const auto idle_for = steady_now() - held->instance->activity().last_use();
    sandboxes.push_back({id, held->epoch, std::move(death),
                         held->instance->gateway()->rights_revision(),
                         duration_cast<std::chrono::milliseconds>(idle_for)});
  }
  co_return sandboxes;
}

Task<Result<NodeStatus>> Node::status() {
  NodeStatus status{.backend = backend_,
                    .unready = unready_,
                    .memory_capacity_mib = config_.memory_capacity_mib,
                    .memory_admitted_mib = admitted_mib_,
                    .sandboxes = held_.size() - waiting_,
                    .pool_hits = pool_hits_,
                    .pool_misses = pool_misses_,
                    .cgroup_limits = cgroup_limits_,
                    .machines = machines_of(backend_.backend),
                    .runtimes = runtimes_};
  if (!warm_pools_) co_return status;
  status.warm_vms = warm_pools_->size();
  for (const auto& [checkpoint, count] : warm_pools_->sizes())
    status.stock[checkpoint.str()] = count;
  for (const auto& [stock, checkpoint] : built_ins_->stocks()) {
    const auto warm =
        checkpoint ? status.stock.extract(checkpoint->str()) : decltype(status.stock)::node_type();
    status.stock[stock] = warm ? warm.mapped() : 0;
  }
  co_return status;
}

Task<Result<std::unique_ptr<channel::Stream>>> Node::open(SandboxId id, Use use) {
  const auto place = held_.find(id);
  if (place == held_.end() || !place->second->running || place->second->instance->is_frozen()) {
    co_return fail(Code::gone, "sandbox {} is not running", id.str());
  }
  const auto instance = place->second->instance;
  CO_TRY(co_await instance->until_recorded());
  if (use == Use::visit && instance->activity().visits() >= max_visits) {
    co_return fail(Code::exhausted, "the sandbox has {} connections to its ports already",
                   max_visits);
  }
  CO_TRY_LET(stream, instance->open());
  if (use == Use::report) co_return std::move(stream);
  co_return instance->activity().track(std::move(stream), use == Use::visit);
}

}  // namespace airlock::node
