#include "control/build/sizes.h"

#include "control/build/workshop.h"
#include "control/lookups.h"
#include "database/builds.h"
#include "database/checkpoints.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr std::string_view try_again = "; this is done once, so try again shortly";

Failure being_prepared(const Template& source, std::string_view progress) {
  return fail(Code::unavailable, "the template {} is being prepared ({}){}", source.name, progress,
              try_again);
}

Result<CheckpointId> disk_of(Connection& db, const BuildId& id) {
  TRY_LET(build, database::find_build(db, id));
  if (build && build->disk) return *build->disk;
  return fail(Code::not_found, "the template has been deleted or rebuilt meanwhile");
}

Task<Result<CheckpointId>> bake_in(Workshop& workshop, const Parts& parts, Template source) {
  const BuildId build = source.build.value();
  CO_TRY_LET(disk,
             co_await parts.database->read([&](Connection& db) { return disk_of(db, build); }));
  source.checkpoint = disk;
  co_return co_await workshop.bake(
      source,
      [build, size = size_of(source.shape), now = parts.options.now](
          Connection& db, const CheckpointId& checkpoint) -> Result<void> {
        TRY(disk_of(db, build));
        TRY(database::make_durable(db, checkpoint));
        return database::write_sized(db, build, size, checkpoint, now());
      });
}

}  // namespace

bool is_being_prepared(const Error& error) { return error.message.ends_with(try_again); }

Task<Result<Provided>> Sizes::provide(ProjectId project, Template source, AskedSize asked,
                                      std::vector<NodeId>& refusers) {
  CO_TRY_LET(shape, choose_shape(source.shape, source.largest, asked));
  source.shape = shape;
  if (source.setup.user.empty()) source.setup.user = Setup().user;
  const Deadline deadline = deadline_in(parts_.options.preparation_wait);
  switch (source.kind) {
    case Template::Kind::built_in:
      co_return co_await provide_built_in(std::move(source), deadline, refusers);
    case Template::Kind::built:
      co_return co_await provide_built(std::move(project), std::move(source), deadline, refusers);
    case Template::Kind::snapshot: break;
  }
  CO_TRY_LET(node, co_await parts_.placer.for_template(source, refusers));
  co_return Provided{std::move(source), node};
}

Task<Result<Provided>> Sizes::provide_built_in(Template source, Deadline deadline,
                                               std::vector<NodeId>& refusers) {
  CO_TRY_LET(node, co_await parts_.placer.for_template(source, refusers));
  for (;;) {
    const auto preparation =
        co_await parts_.fleet.node(node).prepare_template(source.id, size_of(source.shape));
    if (!preparation) {
      const Error& error = preparation.error();
      if (error.code == Code::exhausted || node::is_out_of_reach(error)) refusers.push_back(node);
      co_return Failure(error);
    }
    if (preparation->image) co_return Provided{std::move(source), node};
    if (parts_.closed) co_return stopping();
    if (steady_now() >= deadline) co_return being_prepared(source, preparation->progress);
  }
}

Task<Result<Provided>> Sizes::provide_kept(Template source, std::vector<NodeId>& refusers) {
  CO_TRY_LET(node, co_await parts_.placer.for_template(source, refusers));
  const auto usable =
      co_await parts_.fleet.node(node).prepare(SandboxId::generate(), {source.checkpoint.value()});
  if (usable) co_return Provided{std::move(source), node};
  if (node::is_out_of_reach(usable.error())) refusers.push_back(node);
  co_return Failure(usable.error());
}

Task<Result<Provided>> Sizes::provide_built(ProjectId project, Template source, Deadline deadline,
                                            std::vector<NodeId>& refusers) {
  const Key key(source.build.value(), size_of(source.shape));
  CO_TRY_LET(kept, co_await parts_.database->read([&](Connection& db) {
    return database::find_sized(db, key.first, key.second);
  }));
  if (kept) {
    source.checkpoint = kept;
    const auto usable = co_await provide_kept(source, refusers);
    if (usable || !refusers.empty()) co_return usable;
    if (usable.error().code != Code::conflict && usable.error().code != Code::not_found)
      co_return usable;
  }

  const Executor executor = co_await this_executor;
  if (parts_.closed) co_return stopping();
  if (!baking_.contains(key)) {
    if (baking_.size() >= max_sizes_per_template) {
      co_return fail(Code::exhausted, "{} templates are being prepared already", baking_.size());
    }
    baking_[key] = std::make_shared<Baking>();
    jobs_.start(executor, source.id, [this, project, source](Task<void> interruption) {
      return bake(project, source, std::move(interruption));
    });
  }
  const auto baking = baking_.at(key);
  while (!baking->outcome && co_await baking->ended.wait_until(deadline)) continue;
  if (!baking->outcome) co_return being_prepared(source, "booting it in this size");
  CO_TRY(*baking->outcome);
  source.checkpoint = **baking->outcome;
  co_return co_await provide_kept(std::move(source), refusers);
}

Task<void> Sizes::bake(ProjectId project, Template source, Task<void> interruption) {
  const Key key(source.build.value(), size_of(source.shape));
  const auto baking = baking_.at(key);
  const OnExit done([&] {
    if (!baking->outcome)
      baking->outcome = fail(Code::unavailable, "its preparation was interrupted");
    baking->ended.notify_all();
    baking_.erase(key);
  });
  BuildLog log(parts_, std::nullopt);
  Workshop workshop(parts_, project, log);
  auto outcome = co_await unless(std::move(interruption), bake_in(workshop, parts_, source));
  co_await workshop.close();
  if (outcome && !*outcome) {
    outcome = fail(Code::unavailable, "prepare the template {}: {}", source.name,
                   log.failure(outcome->error()).message);
  }
  baking->outcome = std::move(outcome);
}

}  // namespace airlock::control
