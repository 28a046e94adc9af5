#include "control/reconciler.h"

#include "base/log.h"
#include "database/networks.h"
#include "database/sandboxes.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr size_t max_creates_under_way = 1024;

Seen seen_of(const Sandbox& sandbox, const Findings& findings, bool awaited) {
  return {.state = sandbox.state,
          .vm = findings.vm_epoch >= sandbox.epoch ? findings.vm : VmReport::none,
          .awaited = awaited,
          .overdue = sandbox.deadline && sandbox.deadline <= findings.trusted_time};
}

void merge(Findings& known, Findings news) {
  // A listing that shows a VM alive may be older than the word of its death.
  if (std::pair(news.vm_epoch, news.vm == VmReport::dead) >=
          std::pair(known.vm_epoch, known.vm == VmReport::dead) &&
      news.vm != VmReport::none) {
    known.vm = news.vm;
    known.vm_epoch = news.vm_epoch;
    known.death = std::move(news.death);
  }
  if (news.trusted_time) known.trusted_time = news.trusted_time;
  known.wanted_gone |= news.wanted_gone;
}

std::string reason_for(Step step, const Findings& findings) {
  if (step == Step::expire) return "it reached its timeout";
  if (step == Step::abandon) return "the call that created it was cut off";
  if (findings.vm == VmReport::missing) return "its VM is no longer on the node";
  return "its VM died: " + printable(findings.death);
}

Environment guest_environment(const Sandbox& sandbox, Environment environment) {
  environment["E2B_SANDBOX"] = "true";
  environment["E2B_SANDBOX_ID"] = sandbox.id.str();
  environment["E2B_TEMPLATE_ID"] = sandbox.template_id.str();
  return environment;
}

Result<node::StartSandbox> start_request(Connection& db, const Sandbox& sandbox) {
  TRY_LET(environment, database::read_environment(db, sandbox.id));
  TRY_LET(rights, database::read_rights(db, sandbox.id));
  return node::StartSandbox{.id = sandbox.id,
                            .epoch = sandbox.epoch,
                            .template_id = sandbox.template_id,
                            .environment = guest_environment(sandbox, std::move(environment)),
                            .rights = std::move(rights)};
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
  std::optional<Result<void>> started;
  Condition changed;
};

Findings findings_of(const node::HeldSandbox& held) {
  return {.vm = held.death ? VmReport::dead : VmReport::alive,
          .vm_epoch = held.epoch,
          .death = held.death.value_or("")};
}

Reconciler::Reconciler(Executor executor, std::shared_ptr<database::Database> database,
                       node::Service& node, Options options)
    : executor_(std::move(executor)),
      database_(std::move(database)),
      node_(node),
      options_(std::move(options)) {}

Step Reconciler::next_step(const Sandbox& sandbox, const Findings& findings) const {
  return plan(sandbox.wanted, seen_of(sandbox, findings, awaited_.contains(sandbox.id)));
}

void Reconciler::notice(const SandboxId& id, Findings findings) {
  if (!stopped_) schedule(id, std::move(findings));
}

Task<Reconciler::Outcome> Reconciler::reconcile(const SandboxId& id, Findings findings) {
  if (stopped_) {
    auto refused = std::make_shared<Attempt>();
    refused->outcome = fail(Code::unavailable, "the server is stopping");
    return outcome_of(std::move(refused));
  }
  Work& work = schedule(id, std::move(findings));
  work.urgent = true;
  work.changed.notify_all();
  return outcome_of(work.next);
}

Result<void> Reconciler::begin_awaiting(const SandboxId& id) {
  if (awaited_.size() >= max_creates_under_way) {
    return fail(Code::exhausted, "{} sandboxes are being created already", awaited_.size());
  }
  awaited_.insert(id);
  return ok();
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

Task<Reconciler::Outcome> Reconciler::outcome_of(std::shared_ptr<Attempt> attempt) {
  while (!attempt->outcome) co_await attempt->ended.wait();
  co_return *attempt->outcome;
}

Task<void> Reconciler::work_on(std::shared_ptr<Reconciler> self, SandboxId id) {
  Work& work = *self->work_.at(id);
  Duration pause = self->options_.first_retry;
  while (const auto attempt = std::exchange(work.next, nullptr)) {
    work.urgent = false;
    try {
      attempt->outcome = co_await self->converge(id, work);
    } catch (const std::exception& exception) {
      attempt->outcome = fail(Code::internal, "{}", exception.what());
    }
    attempt->ended.notify_all();
    if (*attempt->outcome) continue;

    log::warn("sandbox {}: {}", id.str(), attempt->outcome->error().message);
    self->awaited_.erase(id);  // Its create is about to report this failure.
    self->notice(id, {});
    const Deadline retry = deadline_in(pause);
    while (!work.urgent && !self->stopped_ && co_await work.changed.wait_until(retry)) continue;
    pause = std::min(pause * 2, self->options_.sweep);
  }
  self->work_.erase(id);
  self->work_ended_.notify_all();
}

Task<Reconciler::Outcome> Reconciler::converge(const SandboxId& id, Work& work) {
  Outcome record =
      co_await database_->read([&](Connection& db) { return database::find_sandbox(db, id); });
  while (record && *record) {
    const Sandbox sandbox = **record;
    switch (const Step step = next_step(sandbox, work.findings)) {
      case Step::none: co_return record;
      case Step::start: record = co_await start(sandbox, work); break;
      case Step::abandon:
      case Step::declare_lost:
      case Step::expire: record = co_await give_up(sandbox, step, work.findings); break;
      case Step::destroy: record = co_await destroy(sandbox, work); break;
    }
  }
  co_return record;
}

Task<Reconciler::Outcome> Reconciler::start(const Sandbox& sandbox, Work& work) {
  CO_TRY_LET(request,
             co_await database_->read([&](Connection& db) { return start_request(db, sandbox); }));
  const uint64_t revision = request.rights.revision;
  work.started.reset();
  co_await both(start_vm(std::move(request), work), cut_start_short(sandbox, work));

  const Result<void> started = *work.started;
  // The project's ceiling may have changed meanwhile. A later change finds the VM on the node.
  if (started) {
    CO_TRY_LET(rights, co_await database_->read(
                           [&](Connection& db) { return database::read_rights(db, sandbox.id); }));
    if (rights.revision != revision)
      CO_TRY(co_await node_.enforce(sandbox.id, sandbox.epoch, std::move(rights)));
  }
  const bool awaited = awaited_.erase(sandbox.id) > 0;
  CO_TRY_LET(record, co_await database_->write_unsynced(
                         [&, now = options_.now()](Connection& db) -> Outcome {
                           TRY_LET(latest, database::find_sandbox(db, sandbox.id));
                           if (!latest || latest->wanted == Wanted::gone) return latest;
                           // The node has kept nothing of a start that failed, and neither do we.
                           if (!started) TRY(database::erase_sandbox(db, sandbox.id));
                           if (started && awaited)
                             TRY(database::record_running(db, sandbox.id, now));
                           return database::find_sandbox(db, sandbox.id);
                         }));
  if (!record && !started) co_return Failure(started.error());
  co_return record;
}

Task<void> Reconciler::start_vm(node::StartSandbox request, Work& work) {
  work.started = co_await node_.start(std::move(request));
  work.changed.notify_all();
}

Task<void> Reconciler::cut_start_short(const Sandbox& sandbox, Work& work) {
  while (!work.started && !work.findings.wanted_gone) co_await work.changed.wait();
  // Its outcome does not matter: the next step is to destroy the sandbox in any case.
  if (!work.started) std::ignore = co_await node_.destroy(sandbox.id, sandbox.epoch);
}

Task<Reconciler::Outcome> Reconciler::give_up(const Sandbox& sandbox, Step step,
                                              const Findings& findings) {
  return database_->write_unsynced(
      [id = sandbox.id, step, findings, now = options_.now()](Connection& db) -> Outcome {
        // A caller may have moved the deadline since the record was read.
        TRY_LET(latest, database::find_sandbox(db, id));
        if (!latest || plan(latest->wanted, seen_of(*latest, findings, false)) != step) {
          return latest;
        }
        TRY(database::want_gone(db, id, reason_for(step, findings), now));
        return database::find_sandbox(db, id);
      });
}

Task<Reconciler::Outcome> Reconciler::destroy(const Sandbox& sandbox, Work& work) {
  if (auto destroyed = co_await node_.destroy(sandbox.id, sandbox.epoch); !destroyed) {
    co_return wrap(destroyed.error(), "destroy its VM");
  }
  work.findings.vm = VmReport::none;
  co_return co_await database_->write_unsynced(
      [&, now = options_.now()](Connection& db) -> Outcome {
        TRY(database::record_ended(db, sandbox.id, now));
        return database::find_sandbox(db, sandbox.id);
      });
}

}  // namespace airlock::control
