#include "control/gauges.h"

#include <algorithm>

#include "base/units.h"
#include "control/control.h"
#include "control/parts.h"
#include "database/census.h"
#include "database/database.h"

namespace airlock::control {
namespace {

double real(std::integral auto number) { return static_cast<double>(number); }

void add_census(metrics::Page& page, const database::Census& census, WallTime now) {
  page.begin({"airlock_sandboxes", "Sandboxes, with those of builds and browsers.", {"state"}},
             "gauge");
  page.add({"running"}, real(census.running));
  page.add({"paused"}, real(census.paused));
  page.add({"changing"}, real(census.in_between));
  page.gauge("airlock_checkpoints", "Checkpoints that are kept.", real(census.checkpoints));
  page.gauge("airlock_checkpoint_bytes", "What they added to a pool when they were taken.",
             real(census.checkpoint_bytes));
  page.gauge("airlock_upload_backlog", "Paused sandboxes whose state is yet to be uploaded.",
             real(census.awaiting_upload));
  page.gauge("airlock_upload_backlog_age_seconds", "How long the oldest of those has waited.",
             real(std::max(now - census.awaiting_since.value_or(now), 0ms) / 1s));
  page.gauge("airlock_builds_running", "Builds of templates that are under way.",
             real(census.builds_under_way));
  page.gauge("airlock_revoked_projects", "Projects whose key is revoked.",
             real(census.revoked_projects));
}

void add_capacity(metrics::Page& page, const NodeStatus& sum) {
  page.gauge("airlock_ready", "1 if sandboxes can be made.", sum.unready ? 0 : 1);
  page.gauge("airlock_memory_capacity_bytes", "Memory that nodes admit, with overcommit.",
             real(sum.memory_capacity_mib * MiB));
  page.gauge("airlock_memory_admitted_bytes", "The full memory sizes of running sandboxes.",
             real(sum.memory_admitted_mib * MiB));
  page.gauge("airlock_warm_vms", "VMs that wait for a create.", real(sum.warm_vms));
  page.counter("airlock_warm_hits_total", "Creates that found a warm VM.", real(sum.pool_hits));
  page.counter("airlock_warm_misses_total", "Creates that found none.", real(sum.pool_misses));
  if (sum.unready) return;
  const Backend backend = sum.backend.backend;
  page.begin(
      {"airlock_vmm_info", "What runs sandboxes, on the weakest node.", {"vmm", "isolation"}},
      "gauge");
  page.add({to_string(backend), isolation_of(backend)}, 1);
}

void add_nodes(metrics::Page& page, const std::vector<NodeView>& nodes) {
  page.begin({"airlock_nodes", "The nodes of a cluster.", {"state"}}, "gauge");
  for (const std::string_view state :
       {"ready", "unready", "draining", "drained", "silent", "lost"}) {
    page.add({state}, real(std::ranges::count(nodes, state, &NodeView::state)));
  }
}

}  // namespace

Task<Result<void>> add_gauges(Control& control, metrics::Page& page) {
  const Parts& parts = control.parts();
  CO_TRY_LET(census, co_await parts.database->read(&database::take_census));
  CO_TRY_LET(sum, co_await parts.fleet.status());
  CO_TRY_LET(nodes, co_await control.nodes().list());
  add_census(page, census, parts.options.now());
  add_capacity(page, sum);
  add_nodes(page, nodes);
  co_return ok();
}

}  // namespace airlock::control
