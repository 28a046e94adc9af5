// Usage: scale [NODES [NODES_FOR_EACH_REPLICA]], with an empty PostgreSQL in AIRLOCK_TEST_POSTGRES
//
// What control's calls cost with that many simulated nodes, of 100 sandboxes each, beside a tenth
// as many. The replica that is measured is on duty, and looks after its share of the nodes. All
// nodes renew their leases. Exits with 1 if a target is missed.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "base/file.h"
#include "cluster/roster.h"
#include "control/control.h"
#include "control/parts.h"
#include "control/patrol.h"
#include "database/database.h"
#include "database/nodes.h"
#include "database/postgres.h"
#include "database/sandboxes.h"
#include "model/settings.h"
#include "simulated_node.h"
#include "storage/objects/folder_store.h"

namespace airlock::bench {
namespace {

using database::Connection;

constexpr size_t sandboxes_per_node = 100;
constexpr size_t samples = 600;
// Spreads the samples over several sweeps of the background work.
constexpr Duration pause_between_samples = 40ms;
constexpr double target = 1.5;
const auto lease = ClusterSettings().lease;

// Each copy has what the original has, and an uploaded checkpoint.
constexpr auto multiply = R"(
CREATE TEMPORARY TABLE fresh AS SELECT substr(md5(n::text), 1, 20) AS id, n, 'n' || n % {1} AS node
  FROM generate_series(1, {0}) n;
INSERT INTO sandboxes SELECT copy.* FROM fresh f, sandboxes s, jsonb_populate_record(s,
  jsonb_build_object('id', f.id, 'head', f.id, 'access_token', f.id, 'node_id', f.node,
                     'started_at', s.started_at - f.n)) copy;
ANALYZE sandboxes;
INSERT INTO sandbox_metadata SELECT f.id, name, value FROM fresh f, sandbox_metadata;
INSERT INTO sandbox_networks SELECT f.id, policy, revision FROM fresh f, sandbox_networks;
INSERT INTO sandbox_events SELECT f.id, number, happened_at, message FROM fresh f, sandbox_events;
INSERT INTO checkpoints (id, project_id, sandbox_id, contents, cause, state, in_history, number,
  taken_at, durable, uploaded_at) SELECT id, project_id, id, 'disk', 'scheduled', 'ready', 1, 1,
  started_at, 1, started_at FROM sandboxes WHERE head IS NOT NULL;
ANALYZE checkpoints;
INSERT INTO copies SELECT id, node FROM fresh;
INSERT INTO archives (id, manifest_key, is_template, begun_at, complete) SELECT id, id, 0, 0, 1 FROM fresh;
)";

struct Timings {
  std::vector<double> ms;

  Task<Result<void>> add(Task<Result<void>> work) {
    const Deadline began = steady_now();
    CO_TRY(co_await std::move(work));
    ms.push_back(std::chrono::duration<double, std::milli>(steady_now() - began).count());
    co_return ok();
  }

  double percentile(size_t rank) {
    std::ranges::sort(ms);
    return ms.at(ms.size() * rank / 100);
  }
};

struct Figures {
  Timings create, list, round;
  double creates_per_second = 0;
};

class Cluster {
 public:
  Cluster(std::string url, std::string folder, size_t nodes, size_t in_care)
      : url_(std::move(url)),
        folder_(std::move(folder)),
        nodes_(nodes),
        in_care_(std::min(in_care, nodes)) {}

  Task<Result<Figures>> run() {
    auto outcome = co_await start();
    Figures figures;
    if (outcome) outcome = co_await measure(figures);
    co_await renewals_.stop();
    if (control_) co_await control_->shutdown();
    if (roster_) co_await roster_->stop();
    co_return outcome.map([&] { return figures; });
  }

 private:
  static NodeId node_id(size_t number) { return *NodeId::parse(fmt::format("n{}", number)); }

  Task<Result<std::unique_ptr<cluster::Roster>>> make_roster(ReplicaId id) {
    CO_TRY_LET(database, co_await database::Database::open(url_));
    co_return std::make_unique<cluster::Roster>(
        database, id, lease, [this](const NodeId& node, const auto&) {
          return std::make_unique<SimulatedNode>(held_[node]);
        });
  }

  Task<Result<void>> renew(size_t number) {
    const size_t count = held_[node_id(number)].size();
    const Renewal renewal{.address = "node:1",
                          .status = {.memory_capacity_mib = 1024 * 1024,
                                     .memory_admitted_mib = 1024 * count,
                                     .sandboxes = count,
                                     .stock = {{"base 1x1024", 2}}},
                          .cleared_for = 0};
    CO_TRY(co_await (number < in_care_ ? roster_ : others_)->renew(node_id(number), renewal));
    co_return ok();
  }

  Task<Result<void>> start() {
    const Executor executor = co_await this_executor;
    const control::Options options{
        .replica = control::Replica{.objects = storage::open_folder_store(folder_)},
        .key_file = folder_ + "/key",
        .node_tick = lease / 10};
    CO_TRY_LET(database, co_await database::Database::open(url_));
    CO_TRY_LET(roster, co_await make_roster(options.replica->id));
    CO_TRY_LET(others, co_await make_roster(ReplicaId::generate()));
    roster_ = std::move(roster);
    others_ = std::move(others);
    CO_TRY_LET(control, co_await control::Control::open(database, *roster_, options));
    control_ = control;
    CO_TRY_LET(keys, co_await control_->accounts().bootstrap_shared());
    CO_TRY_LET(caller, co_await control_->accounts().authenticate(keys.api_key));
    project_ = caller.project;

    for (size_t number = 0; number < nodes_; ++number) {
      CO_TRY(co_await database->write([&](Connection& db) {
        return database::record_joined(db, node_id(number), "node", "", wall_now());
      }));
      CO_TRY(co_await renew(number));
    }
    CO_TRY(co_await roster_->look());
    CO_TRY(co_await fill(*database));

    const Duration interval = renewal_interval(lease);
    for (size_t number = 0; number < nodes_; ++number) {
      CO_TRY(co_await renew(number));
      // Each at a pace of its own, or they would all come at once.
      renewals_.repeat(executor, interval * 9 / 10 + interval / 5 * number / nodes_,
                       [this, number] { return renew(number); });
    }
    CO_TRY(co_await roster_->start());
    co_return co_await control_->start();
  }

  Task<Result<void>> fill(database::Database& database) {
    CO_TRY(co_await create());
    const node::HeldSandbox original = held_.at(made_.front().node.value()).begin()->second;
    CO_TRY_LET(connection, database::open_postgres(url_, {.statement = 10min}));
    CO_TRY(connection->run_script(fmt::format(multiply, nodes_ * sandboxes_per_node, nodes_)));
    CO_TRY(connection->run_script("VACUUM ANALYZE"));
    CO_TRY(co_await kill_made());
    for (auto& [id, held] : held_) {
      CO_TRY_LET(placed, co_await database.read(
                             [&](Connection& db) { return database::list_placed_on(db, id); }));
      for (const Sandbox& each : placed) held.emplace(each.id, original).first->second.id = each.id;
    }
    co_return ok();
  }

  Task<Result<void>> create() {
    CO_TRY_LET(made, co_await control_->sandboxes().create(
                         *project_, {.timeout = 1h, .metadata = {{"user", "a"}}}));
    made_.push_back(made);
    co_return ok();
  }

  Task<Result<void>> kill_made() {
    for (const Sandbox& each : std::exchange(made_, {}))
      CO_TRY(co_await control_->sandboxes().kill(*project_, each.id));
    co_return ok();
  }

  Task<Result<void>> list() {
    CO_TRY_LET(page, co_await control_->sandboxes().list(*project_, {.limit = 100}));
    co_return page.sandboxes.size() == 100 ? ok() : fail(Code::internal, "the page is not full");
  }

  Task<Result<void>> reconcile(control::Steward& steward) {
    CO_TRY(co_await control_->patrol().look_over_sandboxes());
    co_return co_await steward.compare();
  }

  Task<void> create_and_kill(size_t count, Result<void>& outcome) {
    for (size_t done = 0; done < count && outcome; ++done) {
      const auto made = co_await control_->sandboxes().create(*project_, {.timeout = 1h});
      const auto killed =
          made ? co_await control_->sandboxes().kill(*project_, made->id) : Failure(made.error());
      if (!killed) outcome = killed;
    }
  }

  Task<Result<void>> measure(Figures& figures) {
    co_await sleep_for(2 * control_->parts().options.sweep);
    for (size_t sample = 0; sample < samples; ++sample) {
      CO_TRY(co_await figures.create.add(create()));
      CO_TRY(co_await kill_made());
      CO_TRY(co_await figures.list.add(list()));
      control::Steward steward(control_->parts(), control_->networks(), node_id(sample % nodes_));
      CO_TRY(co_await figures.round.add(reconcile(steward)));
      co_await sleep_for(pause_between_samples);
    }

    Result<void> outcome;
    const Deadline began = steady_now();
    co_await both(create_and_kill(samples, outcome), create_and_kill(samples, outcome));
    figures.creates_per_second =
        2 * samples / std::chrono::duration<double>(steady_now() - began).count();
    CO_TRY(outcome);

    CO_TRY_LET(unended, co_await control_->parts().database->read([](Connection& db) {
      return db.query(
          "SELECT COUNT(*) FROM sandboxes WHERE state = 'running' AND node_id IS NOT NULL AND "
          "crashes = 0",
          {});
    }));
    if (unended[0].integer(0) == static_cast<int64_t>(nodes_ * sandboxes_per_node)) co_return ok();
    co_return fail(Code::internal, "only {} sandboxes have run throughout", unended[0].integer(0));
  }

  std::string url_;
  std::string folder_;
  size_t nodes_;
  size_t in_care_;
  std::map<NodeId, SimulatedNode::Held> held_;
  std::unique_ptr<cluster::Roster> roster_;
  std::unique_ptr<cluster::Roster> others_;  // Renews for the replicas that are not there.
  std::shared_ptr<control::Control> control_;
  std::optional<ProjectId> project_;
  std::vector<Sandbox> made_;
  control::Rounds renewals_{"renew a lease"};
};

Result<Figures> measure(const std::string& server, const std::string& folder, size_t nodes,
                        size_t in_care) {
  const auto schema = "bench_" + random_name(8);
  TRY_LET(connection, database::open_postgres(server, {.statement = 10min}));
  TRY(connection->run_script("CREATE SCHEMA " + schema));
  const auto run = [&]() -> Task<Result<Figures>> {
    Cluster cluster(fmt::format("{}?options=-csearch_path%3D{}", server, schema), folder, nodes,
                    in_care);
    co_return co_await cluster.run();
  };
  auto figures = run_loop(run());
  TRY(connection->run_script(
      fmt::format("SET client_min_messages = warning; DROP SCHEMA {} CASCADE", schema)));
  return figures;
}

Result<bool> compare(const std::string& server, const std::string& folder, size_t nodes,
                     size_t in_care) {
  TRY(replace_file(folder + "/key", to_hex(random_bytes(32)), 0600, Durability::survives_process));
  TRY_LET(small, measure(server, folder, nodes / 10, in_care));
  TRY_LET(large, measure(server, folder, nodes, in_care));
  std::cout << fmt::format(
      "Control on PostgreSQL: p50 (p90) in ms, of {} samples. A replica looks after {} nodes.\n\n",
      samples, in_care);
  std::cout << fmt::format(
      "| | {} nodes, {} sandboxes | {} nodes, {} sandboxes | Ratio | Target "
      "|\n|---|--:|--:|--:|--:|\n",
      nodes / 10, nodes / 10 * sandboxes_per_node, nodes, nodes * sandboxes_per_node);
  bool is_met = true;
  for (const auto& [name, row] :
       {std::pair("Create", &Figures::create), std::pair("List of 100", &Figures::list),
        std::pair("Reconcile round", &Figures::round)}) {
    const double ratio = (large.*row).percentile(50) / (small.*row).percentile(50);
    is_met &= ratio <= target;
    std::cout << fmt::format("| {} | {:.2f} ({:.2f}) | {:.2f} ({:.2f}) | {:.2f} | {}{} |\n", name,
                             (small.*row).percentile(50), (small.*row).percentile(90),
                             (large.*row).percentile(50), (large.*row).percentile(90), ratio,
                             target, ratio <= target ? "" : " MISSED");
  }
  std::cout << fmt::format("| Creates and kills a second | {:.0f} | {:.0f} | | |\n",
                           small.creates_per_second, large.creates_per_second);
  return is_met;
}

}  // namespace
}  // namespace airlock::bench

int main(int count, char** arguments) {
  using namespace airlock;
  std::signal(SIGPIPE, SIG_IGN);
  const auto number = [&](int at, size_t otherwise) {
    return at < count ? parse_integer<size_t>(arguments[at]).value_or(0) : otherwise;
  };
  const char* server = std::getenv("AIRLOCK_TEST_POSTGRES");
  std::string folder = "/var/tmp/airlock-scale-XXXXXX";
  if (server == nullptr || number(1, 1000) < 10 || mkdtemp(folder.data()) == nullptr) {
    std::cerr << fmt::format("usage: see the top of bench/scale.cpp\n");
    return 2;
  }
  const auto is_met = bench::compare(server, folder, number(1, 1000), number(2, 100));
  std::ignore = remove_tree(folder);
  if (!is_met) std::cerr << fmt::format("scale: {}\n", is_met.error().message);
  return is_met && *is_met ? 0 : 1;
}
