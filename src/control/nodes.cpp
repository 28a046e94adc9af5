#include "control/nodes.h"

#include "database/archives.h"
#include "database/database.h"
#include "database/nodes.h"
#include "model/cluster/silence.h"

namespace airlock::control {
namespace {

using database::Connection;

// A machine that has lost its disk joins as a new node under its old name.
Result<NodeRecord> require_node(Connection& db, const std::string& name, bool prefers_lost) {
  TRY_LET(all, database::list_nodes(db));
  std::erase_if(all, [&](const auto& each) { return each.name != name && each.id.str() != name; });
  const auto is_other = [&](const NodeRecord& each) { return each.lost != prefers_lost; };
  if (!std::ranges::all_of(all, is_other)) std::erase_if(all, is_other);
  if (all.size() == 1) return all.front();
  if (all.empty()) return fail(Code::not_found, "there is no node \"{}\"", printable(name, 64));
  return fail(Code::conflict, "{} nodes are named {}: give its id", all.size(), name);
}

Result<NodeView> view_of(Connection& db, const NodeRecord& record, WallTime now) {
  NodeView view{
      record, parse_json_object(record.status).and_then(parse_node_status).value_or(NodeStatus())};
  TRY_LET(waiting, database::list_waiting_uploads(db, record.id));
  view.waiting_uploads = waiting.size();
  TRY_LET(is_drained, record.draining ? database::is_vacant(db, record.id) : false);
  // The node's last report may be older than either.
  if (record.lost || is_drained) {
    view.status.sandboxes = 0;
    view.status.memory_admitted_mib = 0;
  }
  if (record.lost) {
    view.state = "lost";
    view.status.warm_vms = 0;
  } else if (is_drained) {
    view.state = "drained";
  } else if (record.beat > 0 && now - record.seen_at > record.lease) {
    view.state = "silent";
  } else if (record.draining) {
    view.state = "draining";
  } else {
    view.state = record.beat == 0 || view.status.unready ? "unready" : "ready";
  }
  return view;
}

}  // namespace

Task<Result<std::vector<NodeView>>> Nodes::list() {
  return database_->read([now = now_()](Connection& db) -> Result<std::vector<NodeView>> {
    TRY_LET(records, database::list_nodes(db));
    std::vector<NodeView> views;
    for (const NodeRecord& record : records) {
      TRY_LET(view, view_of(db, record, now));
      views.push_back(std::move(view));
    }
    return views;
  });
}

Task<Result<void>> Nodes::set_draining(std::string node, bool draining) {
  return database_->write([node, draining](Connection& db) -> Result<void> {
    TRY_LET(record, require_node(db, node, false));
    return database::set_draining(db, record.id, draining);
  });
}

Task<Result<void>> Nodes::remove(std::string node) {
  const auto look = [&](Connection& db) { return require_node(db, node, true); };
  CO_TRY_LET(first, co_await database_->read(look));
  const auto is_alive = fail(
      Code::conflict, "node {} holds a lease: run `airlock stop` on it, and let the lease run out",
      first.name);
  // Only our own clock says for certain that its lease is over.
  if (!first.lost) {
    if (now_() - first.seen_at < first.lease) co_return is_alive;
    co_await sleep_for(time_until_lost(first.lease));
  }
  co_return co_await database_->write([&](Connection& db) -> Result<void> {
    TRY_LET(is_lost, first.lost ? true : database::record_lost(db, first.id, first.beat));
    TRY_LET(latest, database::find_node(db, first.id));
    if (!is_lost && latest && !latest->lost) return is_alive;
    return database::erase_node(db, first.id);
  });
}

}  // namespace airlock::control
