#include "cluster/roster.h"

#include "base/log.h"
#include "database/database.h"
#include "database/nodes.h"
#include "database/replicas.h"

namespace airlock::cluster {
namespace {

using database::Connection;

Duration look_interval(Duration lease) { return std::min<Duration>(lease / 8, 1s); }

// So that the rest of the cluster is not swamped, nor much harm done by a mistake.
size_t max_losses_per_round(size_t nodes) { return 1 + nodes / 100; }

}  // namespace

struct Roster::Asking {
  NodeId id;
  Renewal renewal;
  std::optional<Result<Grant>> answer;
};

Roster::Roster(std::shared_ptr<database::Database> database, ReplicaId self,
               std::chrono::milliseconds lease, Reach reach)
    : database_(std::move(database)),
      self_(std::move(self)),
      lease_(lease),
      reach_(std::move(reach)) {}

Task<Result<void>> Roster::start() {
  CO_TRY(co_await look());
  rounds_.repeat(co_await this_executor, look_interval(lease_), [this] { return look(); });
  co_return ok();
}

void Roster::hang_up() {
  for (const auto& [id, service] : services_) service->hang_up();
}

Task<void> Roster::stop() {
  co_await rounds_.stop();
  hang_up();
  // If this fails, the others notice soon.
  std::ignore = co_await database_->write(
      [&](Connection& db) { return database::erase_replica(db, self_, std::nullopt); });
}

// Renewals that come during one commit share the next.
Task<Result<Grant>> Roster::renew(NodeId id, Renewal renewal) {
  const auto asking = std::make_shared<Asking>(Asking{id, std::move(renewal)});
  waiting_.push_back(asking);
  const auto turn = co_await writing_.lock();
  if (!asking->answer) co_await answer_waiting();

  const auto& grant = *asking->answer;
  if (grant && !grant->fence && !asking->renewal.starting) {
    cared_for_until_[id] = deadline_in(2 * renewal_interval(lease_));
  }
  co_return grant;
}

Task<void> Roster::answer_waiting() {
  const auto batch = std::exchange(waiting_, {});
  using Answers = std::vector<Result<Grant>>;
  auto answers =
      co_await database_->write([&, now = wall_now()](Connection& db) -> Result<Answers> {
        Answers all;
        for (const auto& each : batch) {
          all.push_back(database::renew_lease(db, each->id, each->renewal, lease_, now));
          if (!all.back() && all.back().error().code != Code::not_found)
            return Failure(all.back().error());
        }
        return all;
      });
  if (!answers) forget_silences();
  for (size_t at = 0; at < batch.size(); ++at) {
    batch[at]->answer = answers ? (*answers)[at] : Failure(answers.error());
  }
}

void Roster::forget_silences() {
  for (auto& [id, member] : members_) member.silence = {};
  replicas_.clear();
}

Task<Result<void>> Roster::look() {
  using Seen = std::pair<std::vector<NodeRecord>, std::map<ReplicaId, int64_t>>;
  const Deadline asked_at = steady_now();
  // A database that cannot be written to renews no lease either.
  const auto has_beaten = co_await database_->write(
      [&](Connection& db) { return database::record_heartbeat(db, self_); });
  Result<Seen> seen = has_beaten.map([] { return Seen(); });
  if (seen) {
    seen = co_await database_->read([](Connection& db) -> Result<Seen> {
      TRY_LET(nodes, database::list_nodes(db));
      TRY_LET(beats, database::read_heartbeats(db));
      return Seen(std::move(nodes), std::move(beats));
    });
  }
  // Whatever held this replica up may have kept it from renewing leases too.
  if (!seen || steady_now() - last_look_ > lease_ / 2) forget_silences();
  if (!seen) {
    sum_ = Failure(seen.error());
    co_return Failure(seen.error());
  }
  last_look_ = steady_now();

  take_in(std::move(seen->first), asked_at);
  sum_up();
  CO_TRY(co_await give_up_replicas(seen->second, asked_at));
  co_return co_await give_up_nodes();
}

void Roster::take_in(std::vector<NodeRecord> records, Deadline asked_at) {
  const Deadline now = steady_now();
  auto earlier = std::exchange(members_, {});
  for (NodeRecord& record : records) {
    const NodeId id = record.id;
    const bool is_known = members_.insert(earlier.extract(id)).inserted;
    Member& member = members_.try_emplace(id, Member{{id}}).first->second;
    if (!is_known || record.beat != member.record.beat) {
      member.status =
          parse_json_object(record.status).and_then(parse_node_status).value_or(NodeStatus());
      member.heard_at = now;
    }
    member.service = &service_of(id);
    if (record.lost && !member.record.lost) member.service->hang_up();
    member.silence.observe(record.beat, asked_at, now);
    member.record = std::move(record);
  }
  for (const auto& [id, removed] : earlier) removed.service->hang_up();
  std::erase_if(cared_for_until_, [&](const auto& entry) { return entry.second < now; });
}

void Roster::sum_up() {
  NodeStatus sum{.unready = "no node is ready"};
  for (const auto& [id, member] : members_) {
    const NodeRecord& record = member.record;
    if (record.fenced || record.beat == 0 || member.status.unready) continue;
    if (member.silence.length() > record.lease) continue;
    add_to(sum, member.status);
    if (!record.draining) sum.unready.reset();
  }
  sum_ = std::move(sum);
}

Task<Result<void>> Roster::give_up_nodes() {
  std::vector<NodeRecord> overdue;
  size_t counted = 0;
  size_t silent = 0;
  for (const auto& [id, member] : members_) {
    const NodeRecord& record = member.record;
    // One that is new has no lease yet, and no sandbox.
    if (record.fenced) continue;
    const Duration lease = std::max(record.lease, lease_);
    // One that is drained is expected to go.
    counted += record.draining ? 0 : 1;
    silent += !record.draining && member.silence.length() > lease ? 1 : 0;
    if (member.silence.length() > time_until_lost(lease)) overdue.push_back(record);
  }
  const bool holds_back = !may_give_up_nodes(silent, counted);
  const bool has_held_back = std::exchange(is_holding_back_, holds_back);
  if (holds_back && !has_held_back) {
    log::error("{} of {} nodes are silent, so none is given up; `airlock node rm` does that",
               silent, counted);
  }
  // When a partition heals, the first nodes to come back must not condemn the rest.
  if (has_held_back && !holds_back) forget_silences();
  if (holds_back || has_held_back) co_return ok();

  for (size_t at = 0; at < std::min(overdue.size(), max_losses_per_round(counted)); ++at) {
    const NodeRecord& record = overdue[at];
    CO_TRY_LET(is_lost, co_await database_->write([&](Connection& db) {
      return database::record_lost(db, record.id, record.beat);
    }));
    if (is_lost)
      log::warn("node {} ({}) is lost: its lease has run out", record.name, record.id.str());
  }
  co_return ok();
}

Task<Result<void>> Roster::give_up_replicas(const std::map<ReplicaId, int64_t>& beats,
                                            Deadline asked_at) {
  std::erase_if(replicas_, [&](const auto& entry) { return !beats.contains(entry.first); });
  for (const auto& [id, beat] : beats) {
    replicas_[id].observe(beat, asked_at, steady_now());
    if (replicas_[id].length() <= lease_ / 2) continue;
    log::warn("replica {} is silent; its work is taken over", id.str());
    CO_TRY(co_await database_->write(
        [&](Connection& db) { return database::erase_replica(db, id, beat); }));
  }
  co_return ok();
}

RemoteNode& Roster::service_of(const NodeId& id) {
  auto& service = services_[id];
  if (!service) service = reach_(id, [this, id] { return locate(id); });
  return *service;
}

// From the database, as a node that has just started may be somewhere else.
Task<Result<net::Address>> Roster::locate(NodeId id) {
  CO_TRY_LET(record,
             co_await database_->read([&](Connection& db) { return database::find_node(db, id); }));
  if (!record || record->beat == 0) co_return fail(Code::unavailable, "it has not joined");
  if (record->fenced) co_return fail(Code::unavailable, "it is lost");
  co_return net::Address::parse(record->address);
}

Result<NodeId> Roster::place(const Need& need) {
  std::vector<Candidate> candidates;
  candidates.reserve(members_.size());
  for (auto& [id, member] : members_) {
    const NodeRecord& record = member.record;
    const bool is_open =
        !record.fenced && !record.draining && record.beat > 0 && !member.status.unready;
    const bool answers =
        member.silence.length() < record.lease && member.service->last_miss() < member.heard_at;
    if (is_open && answers) candidates.push_back({&id, &member.status});
  }
  return airlock::place(candidates, need);
}

Task<Result<NodeStatus>> Roster::status() { co_return sum_; }

std::vector<NodeId> Roster::all() const {
  std::vector<NodeId> ids;
  for (const auto& [id, member] : members_) {
    if (!member.record.fenced) ids.push_back(id);
  }
  return ids;
}

std::vector<NodeId> Roster::in_care() const {
  std::vector<NodeId> ids;
  ids.reserve(cared_for_until_.size());
  for (const auto& [id, until] : cared_for_until_) ids.push_back(id);
  return ids;
}

bool Roster::is_draining(const NodeId& id) const {
  const auto found = members_.find(id);
  return found != members_.end() && found->second.record.draining;
}

}  // namespace airlock::cluster
