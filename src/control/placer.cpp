#include "control/placer.h"

#include "database/database.h"

namespace airlock::control {

using database::Connection;

Task<Result<database::Whereabouts>> Placer::whereabouts_of(CheckpointId id) const {
  return database_->read([id](Connection& db) { return database::read_whereabouts(db, id); });
}

Task<Result<NodeId>> Placer::for_template(Template source, std::vector<NodeId> tried) const {
  Need need{.memory_mib = source.shape.memory_mib,
            .stock = source.checkpoint ? source.checkpoint->str()
                                       : stock_of(source.id, size_of(source.shape)),
            .tried = std::move(tried)};
  if (!source.checkpoint) co_return fleet_.place(need);
  co_return co_await for_origin({*source.checkpoint}, std::move(need));
}

Task<Result<NodeId>> Placer::for_origin(node::Origin origin, Need need) const {
  const CheckpointId& id = origin.checkpoint;
  CO_TRY_LET(whereabouts, co_await whereabouts_of(id));
  if (!whereabouts.uploaded && whereabouts.holders.empty()) {
    co_return fail(Code::not_found, "checkpoint {} was never uploaded, and its node is lost",
                   id.str());
  }
  need.holders = std::move(whereabouts.holders);
  need.only_holders = !whereabouts.uploaded;
  if (origin.contents == Contents::full && !whereabouts.runtime.empty()) {
    need.machine = whereabouts.machine;
    need.runtime = whereabouts.runtime;
  }
  CO_TRY_LET(node, fleet_.place(need));
  if (std::ranges::count(need.holders, node) == 0) {
    CO_TRY(co_await database_->write(
        [&](Connection& db) { return database::add_copy(db, id, node); }));
  }
  co_return node;
}

Task<Result<void>> Placer::prepare(SandboxId id, node::Origin origin) const {
  CO_TRY_LET(node, co_await for_origin(origin, {}));
  co_return co_await fleet_.node(node).prepare(std::move(id), std::move(origin));
}

}  // namespace airlock::control
