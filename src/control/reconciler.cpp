#include "control/reconciler.h"

#include "base/log.h"
#include "control/lookups.h"
#include "control/step_report.h"
#include "database/replicas.h"

namespace airlock::control {
namespace {

constexpr size_t max_creates_under_way = 1024;

void merge(Findings& known, Findings news) {
  // A listing that shows a VM alive may be older than the word of its death.
  if (std::pair(news.vm_epoch, news.vm == VmReport::dead) >=
          std::pair(known.vm_epoch, known.vm == VmReport::dead) &&
      news.vm != VmReport::none) {
    // An eviction is of one VM: the next may be on another node.
    known.evicted = news.evicted || (known.evicted && known.vm_epoch == news.vm_epoch);
    known.vm = news.vm;
    known.vm_epoch = news.vm_epoch;
    known.death = std::move(news.death);
    known.idle = news.idle;
  }
  if (news.trusted_time) known.trusted_time = news.trusted_time;
  known.wanted_gone |= news.wanted_gone;
}

}  // namespace

struct Reconciler::Attempt {
  std::optional<Outcome> outcome;
  Condition ended;
};

struct Reconciler::Work {
  Findings findings;
  std::shared_ptr<Attempt> next;  // Asked for, and not yet begun.
  bool urgent = false;            // Somebody waits for `next`.
  // Of an attempt that was under way when somebody began to wait, and may have taken up their wish.
  // It is theirs too, unless another step follows.
  std::optional<Error> inherited;
  Condition changed;
};

Findings findings_of(const node::HeldSandbox& held) {
  return {.vm = held.death ? VmReport::dead : VmReport::alive,
          .vm_epoch = held.epoch,
          .death = held.death.value_or("")};
}

Reconciler::Reconciler(Executor executor, std::shared_ptr<Claims> claims,
                       std::shared_ptr<Steps> steps, Options options)
    : executor_(std::move(executor)),
      claims_(std::move(claims)),
      steps_(std::move(steps)),
      options_(std::move(options)) {}

Seen Reconciler::seen_of(const Sandbox& sandbox, const Findings& findings) const {
  const bool current = findings.vm_epoch >= sandbox.epoch;
  VmReport vm = current ? findings.vm : VmReport::none;
  if (!sandbox.node) {
    vm = sandbox.state == SandboxState::running ? VmReport::missing : VmReport::none;
  } else if (sandbox.state == SandboxState::paused) {
    vm = VmReport::alive;  // Until its node has been seen to let go of it.
  }
  return {.vm = vm,
          .awaited = awaited_.contains(sandbox.id) && sandbox.node,
          .idle = current && findings.idle,
          .time = findings.trusted_time,
          .evicted = current && findings.evicted};
}

Step Reconciler::next_step(const Sandbox& sandbox, const Findings& findings) const {
  return plan(sandbox, seen_of(sandbox, findings));
}

void Reconciler::notice(const SandboxId& id, Findings findings) {
  if (!stopped_) schedule(id, std::move(findings));
}

Task<Outcome> Reconciler::reconcile(const SandboxId& id, Findings findings) {
  if (stopped_) {
    auto refused = std::make_shared<Attempt>();
    refused->outcome = stopping();
    return outcome_of(std::move(refused));
  }
  Work& work = schedule(id, std::move(findings));
  work.urgent = true;
  work.changed.notify_all();
  return outcome_of(work.next);
}

Result<Claims::Hold> Reconciler::begin_awaiting(const SandboxId& id) {
  if (awaited_.size() >= max_creates_under_way) {
    return fail(Code::exhausted, "{} sandboxes are being created already", awaited_.size());
  }
  return awaited_[id] = claims_->hold(database::sandbox_claim(id));
}

void Reconciler::end_awaiting(const SandboxId& id) {
  if (awaited_.erase(id) > 0) notice(id, {});
}

Task<void> Reconciler::stop() {
  stopped_ = true;
  for (const auto& [id, work] : work_) work->changed.notify_all();
  while (!work_.empty()) co_await work_ended_.wait();
}

Reconciler::Work& Reconciler::schedule(const SandboxId& id, Findings findings) {
  auto& work = work_[id];
  if (!work) {
    work = std::make_shared<Work>();
    spawn(executor_, work_on(shared_from_this(), id));
  }
  if (!work->next) work->next = std::make_shared<Attempt>();
  merge(work->findings, std::move(findings));
  return *work;
}

Task<Outcome> Reconciler::outcome_of(std::shared_ptr<Attempt> attempt) {
  while (!attempt->outcome) co_await attempt->ended.wait();
  co_return *attempt->outcome;
}

Task<void> Reconciler::work_on(std::shared_ptr<Reconciler> self, SandboxId id) {
  Work& work = *self->work_.at(id);
  Duration pause = self->options_.first_retry;
  std::string last_failure;
  while (const auto attempt = std::exchange(work.next, nullptr)) {
    work.urgent = false;
    try {
      attempt->outcome = co_await self->converge(id, work);
    } catch (const std::exception& exception) {
      attempt->outcome = fail(Code::internal, "{}", exception.what());
    }
    const bool has_failed = !*attempt->outcome;
    const auto inherited = std::exchange(work.inherited, std::nullopt);
    if (!has_failed && inherited) attempt->outcome = Failure(*inherited);
    attempt->ended.notify_all();
    if (!has_failed) continue;
    if (work.urgent) work.inherited = attempt->outcome->error();

    const std::string& failure = attempt->outcome->error().message;
    if (std::exchange(last_failure, failure) != failure)
      log::warn("sandbox {}: {}", id.str(), failure);
    self->awaited_.erase(id);  // Its create is about to report this failure.
    self->notice(id, {});
    const Deadline retry = deadline_in(pause);
    while (!work.urgent && !self->stopped_ && co_await work.changed.wait_until(retry)) continue;
    pause = std::min(pause * 2, self->options_.sweep);
  }
  self->work_.erase(id);
  self->work_ended_.notify_all();
}

Task<Outcome> Reconciler::converge(const SandboxId& id, Work& work) {
  std::optional<Claims::Hold> claim;
  if (awaited_.contains(id)) claim = awaited_.at(id);
  Outcome record = co_await steps_->read(id);
  while (record && *record) {
    const Sandbox sandbox = **record;
    const Step step = next_step(sandbox, work.findings);
    if (step == Step::none) break;
    // A kill waits for nobody: whatever another replica is doing then fails.
    if (!claim && step != Step::destroy) {
      claim = claims_->hold(database::sandbox_claim(id));
      if (*claim) {
        CO_TRY(co_await claims_->wait_for(*claim));
        record = co_await steps_->read(id);
        continue;
      }
    }
    work.inherited.reset();
    const Deadline began = steady_now();
    record = co_await take(step, sandbox, work);
    report_step(step, sandbox, record, steady_now() - began);
  }
  co_return record;
}

Task<Outcome> Reconciler::take(Step step, const Sandbox& sandbox, Work& work) {
  Findings& findings = work.findings;
  switch (step) {
    case Step::start: {
      const auto take_waiter = [&] { return awaited_.erase(sandbox.id) > 0; };
      co_return co_await unless_killed(steps_->start(sandbox, take_waiter), sandbox, work);
    }
    case Step::pause: co_return co_await unless_killed(steps_->pause(sandbox), sandbox, work);
    case Step::move:
      findings.evicted = false;  // If it fails, the next look at the node says so again.
      co_return co_await unless_killed(steps_->move(sandbox), sandbox, work);
    case Step::resume: co_return co_await unless_killed(steps_->resume(sandbox), sandbox, work);
    case Step::salvage: co_return co_await steps_->salvage(sandbox, findings.death);
    case Step::fall_back: co_return co_await steps_->fall_back(sandbox);
    case Step::release:
    case Step::destroy: {
      auto record =
          co_await (step == Step::release ? steps_->release(sandbox) : steps_->destroy(sandbox));
      if (record) findings.vm = VmReport::none;
      co_return record;
    }
    default: {
      const Seen seen = seen_of(sandbox, findings);
      // It is news only once: if the pause fails, the sandbox may be in use by the next try.
      if (step == Step::doze) findings.idle = false;
      co_return co_await steps_->wish(sandbox, step, seen, findings.death);
    }
  }
}

// A kill does not wait for a guest, or a store, that is slow: it has the node fail the step.
Task<Outcome> Reconciler::unless_killed(Task<Outcome> step, const Sandbox& sandbox, Work& work) {
  std::optional<Outcome> outcome;
  const auto run = [&]() -> Task<void> {
    outcome = co_await std::move(step);
    work.changed.notify_all();
  };
  const auto cut_short = [&]() -> Task<void> {
    while (!outcome && !work.findings.wanted_gone) co_await work.changed.wait();
    if (outcome) co_return;
    // A resume has chosen its node and epoch since. If this fails, the next step is to destroy it.
    const auto latest = co_await steps_->read(sandbox.id);
    if (latest && *latest) std::ignore = co_await steps_->end_vm(**latest);
  };
  co_await both(run(), cut_short());
  co_return *outcome;
}

}  // namespace airlock::control
