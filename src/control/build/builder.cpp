#include "control/build/builder.h"

#include <algorithm>

#include "base/digest.h"
#include "base/workers.h"
#include "control/lookups.h"
#include "control/registry/registry.h"
#include "control/template_lookups.h"
#include "database/builds.h"
#include "database/checkpoints.h"
#include "database/templates.h"
#include "net/bytes_reader.h"
#include "net/roots.h"

namespace airlock::control {
namespace {

using database::Connection;

// Of two builds that race for a tag, the later to be declared has it.
Result<void> give_tags(Connection& db, const Build& build, WallTime now) {
  for (const auto& name : build.tags) {
    TRY_LET(tag, database::find_tag(db, build.template_id, name));
    if (tag) {
      TRY_LET(holder, database::find_build(db, tag->build));
      if (holder && holder->created_at > build.created_at) continue;
    }
    TRY(database::write_tag(db, build.template_id, {name, build.id, now}));
  }
  return database::release_untagged(db, build.template_id);
}

Result<void> record_ready(Connection& db, const Template& made, const CheckpointId& checkpoint,
                          WallTime now) {
  TRY_LET(build, require_building(db, made.build.value()));
  build.status = BuildStatus::ready;
  build.finished_at = now;
  build.shape = made.shape;
  build.disk = made.checkpoint;
  TRY(database::update_build(db, build));
  TRY(database::write_inheritance(db, build.id, made.environment, made.setup));
  TRY(database::write_sized(db, build.id, size_of(build.shape), checkpoint, now));
  for (const auto& kept : {checkpoint, build.disk.value()}) TRY(database::make_durable(db, kept));
  return give_tags(db, build, now);
}

}  // namespace

Result<Build> require_building(Connection& db, const BuildId& id) {
  TRY_LET(build, database::find_build(db, id));
  if (build && build->status == BuildStatus::building) return std::move(*build);
  return fail(Code::gone, "the build has been given up");
}

Builder::Builder(const Parts& parts, const Uploads& uploads, StepClaims& claims, ProjectId project,
                 Build build, BuildLog& log, Workshop& workshop)
    : parts_(parts),
      uploads_(uploads),
      claims_(claims),
      project_(std::move(project)),
      build_(std::move(build)),
      log_(log),
      workshop_(workshop),
      disk_{build_.template_id} {}

Task<Result<void>> Builder::run(Recipe recipe) {
  CO_TRY_LET(foundation, co_await found(recipe));
  CO_TRY_LET(plan, plan_build(recipe, foundation.context, foundation.startup));
  for (size_t at = 0; at < plan.steps.size(); ++at) {
    const auto& [title, action, force] = plan.steps[at];
    co_await log_.begin_step(std::to_string(at + 1), title);
    if (!action) continue;
    const auto done =
        co_await apply(*action, force, action->files.empty() ? Input() : upload(action->files));
    if (done) continue;
    if (recipe.steps[at].kind != BuildStep::Kind::run) co_return done;
    co_return wrap(done.error(), "failed to run command '{}': command failed",
                   printable(action->command.back(), 300));
  }
  const bool names_user =
      !foundation.context.user.empty() ||
      std::ranges::count(recipe.steps, BuildStep::Kind::user, &BuildStep::kind) > 0;
  co_return co_await finalize(plan, names_user);
}

Task<Result<Builder::Foundation>> Builder::found(const Recipe& recipe) {
  if (const auto* image = std::get_if<FromImage>(&recipe.from)) {
    co_await log_.begin_step("base", "FROM " + printable(image->reference, 200));
    co_return co_await found_on_image(*image);
  }
  if (const auto* other = std::get_if<FromTemplate>(&recipe.from)) {
    co_await log_.begin_step("base", "FROM the template " + printable(other->name, 200));
    co_return co_await found_on_template(other->name);
  }
  const auto& archive = std::get<FromArchive>(recipe.from);
  co_await log_.begin_step("base", archive.layers.empty() ? "FROM scratch" : "FROM an archive");
  std::vector<Layer> layers;
  layers.reserve(archive.layers.size());
  for (const auto& key : archive.layers) layers.push_back({key, upload(key)});
  co_return co_await found_on_layers(std::move(layers), archive.context, recipe.force);
}

// A later release may provision a disk differently.
void Builder::stand_on(Template source, std::string_view name) {
  const uint32_t disk_mib =
      build_.shape.disk_mib == 0 ? source.shape.disk_mib : build_.shape.disk_mib;
  disk_ = {.id = source.checkpoint ? build_.template_id : source.id,
           .shape = {build_.shape.vcpus, build_.shape.memory_mib, disk_mib},
           .checkpoint = source.checkpoint};
  disk_name_ = fmt::format("{} {} {}", AIRLOCK_VERSION, name, disk_mib);
}

Task<Result<Builder::Foundation>> Builder::found_on_template(std::string name) {
  CO_TRY_LET(source, co_await resolve_template(parts_, project_, name));
  if (build_.shape.disk_mib != 0 && build_.shape.disk_mib < source.shape.disk_mib) {
    co_return fail(Code::invalid_argument,
                   "the disk cannot be smaller than the {} MiB of that template",
                   source.shape.disk_mib);
  }
  if (source.kind == Template::Kind::built_in) {
    CO_TRY_LET(node, co_await parts_.placer.for_template(source, {}));
    workshop_.stay_on(node);
    for (node::Preparation preparation; !preparation.image;) {
      CO_TRY_LET(news, co_await parts_.fleet.node(node).prepare_template(source.id,
                                                                         size_of(source.shape)));
      if (!news.image && news.progress != preparation.progress) co_await log_.say(news.progress);
      preparation = std::move(news);
      if (preparation.image) stand_on(source, preparation.image->str());
    }
  } else {
    // From here on the build holds the disk, whatever becomes of that template.
    CO_TRY(co_await parts_.database->write([&](Connection& db) -> Result<void> {
      TRY_LET(other, source.build ? database::find_build(db, *source.build) : std::nullopt);
      if (other) source.checkpoint = other->disk;
      if (!source.checkpoint)
        return fail(Code::not_found, "that template has just been deleted or rebuilt");
      return recorder("")(db, *source.checkpoint);
    }));
    stand_on(source, source.checkpoint->str());
  }
  Setup& setup = source.setup;
  if (source.kind != Template::Kind::built) {
    CO_TRY(co_await provision());
    if (setup.user == Setup().user) setup.user.clear();
  }
  co_return Foundation{{source.environment, setup.user, setup.folder}, setup.startup};
}

Task<Result<Builder::Foundation>> Builder::found_on_image(FromImage image) {
  CO_TRY_LET(reference, ImageReference::parse(image.reference));
  if (reference.registry == docker_hub && reference.repository == "e2bdev/base") {
    co_return co_await found_on_template(std::string(base_template));
  }
  Registry registry(parts_.options.registry, reference, std::move(image.login));
  CO_TRY_LET(described, co_await registry.describe());
  std::vector<Layer> layers;
  layers.reserve(described.layers.size());
  for (const Blob& blob : described.layers) {
    layers.push_back({blob.digest, [&registry, blob] { return registry.open(blob); }});
  }
  // A digest cannot go stale.
  co_return co_await found_on_layers(std::move(layers), std::move(described.context), false);
}

Task<Result<Builder::Foundation>> Builder::found_on_layers(std::vector<Layer> layers,
                                                           BuildContext context, bool force) {
  stand_on({*TemplateId::parse(empty_template), {.disk_mib = default_template_disk_mib}},
           empty_template);
  for (size_t at = 0; at < layers.size(); ++at) {
    co_await log_.say(fmt::format("layer {} of {}: {}", at + 1, layers.size(), layers[at].key));
    Action action = tool_action({"layer"});
    action.files = layers[at].key;
    const auto applied = co_await apply(std::move(action), force, layers[at].input);
    if (!applied) co_return wrap(applied.error(), "unpack layer {}", at + 1);
  }
  // Layers write over what a boot sets up: the resolver, the gateway's authority and the modules.
  if (!layers.empty()) co_await workshop_.close();
  co_await log_.say("adding what a sandbox needs");
  CO_TRY(co_await provision());
  if (!context.user.empty()) CO_TRY(co_await apply(tool_action({"user", context.user}), false));
  if (!context.folder.empty()) {
    const std::string owner = context.user.empty() ? Setup().user : context.user;
    CO_TRY(co_await apply(tool_action({"folder", context.folder, owner}), false));
  }
  co_return Foundation{std::move(context)};
}

Task<Result<void>> Builder::provision() {
  CO_TRY_LET(roots, co_await offload([]() -> Result<std::string> { return net::system_roots(); }));
  Action action = tool_action({"provision"});
  action.files = to_hex(sha256(roots));
  const Input input = [&roots]() -> Task<Result<std::unique_ptr<net::BodyReader>>> {
    co_return std::unique_ptr<net::BodyReader>(std::make_unique<net::BytesReader>(roots, 32 * KiB));
  };
  co_return co_await apply(std::move(action), false, input);
}

Builder::Input Builder::upload(std::string key) const {
  return [this, key] { return uploads_.open({project_, key}); };
}

// With no key, the disk is only held.
Workshop::Record Builder::recorder(std::string key) const {
  return [id = build_.id, project = project_, key, now = parts_.options.now](
             Connection& db, const CheckpointId& disk) -> Result<void> {
    TRY_LET(build, require_building(db, id));
    TRY(require_ready(db, disk));
    build.disk = disk;
    TRY(database::update_build(db, build));
    return key.empty() ? ok() : database::write_cached(db, project, key, disk, now());
  };
}

Task<Result<bool>> Builder::take_from_cache(const std::string& key) {
  CO_TRY_LET(cached, co_await parts_.database->read(
                         [&](Connection& db) { return database::find_cached(db, project_, key); }));
  // The pool may have lost it, or it may have been pruned this moment.
  if (!cached ||
      !co_await parts_.placer.prepare(SandboxId::generate(), {*cached, Contents::disk}) ||
      !co_await parts_.database->write_unsynced(
          [&](Connection& db) { return recorder(key)(db, *cached); })) {
    co_return false;
  }
  disk_.checkpoint = cached;
  co_await workshop_.close();
  co_await log_.say("cached");
  co_return true;
}

Task<Result<void>> Builder::apply(Action action, bool force, Input input) {
  const std::string key = cache_key(project_.str() + disk_name_, action);
  // The build that has it is running a command, which has a deadline.
  while (claims_.keys.contains(key) && !force) co_await claims_.released.wait();
  const bool has_claim = claims_.keys.insert(key).second;
  const OnExit release([&] {
    if (has_claim) claims_.keys.erase(key);
    claims_.released.notify_all();
  });

  CO_TRY_LET(was_cached, force ? false : co_await take_from_cache(key));
  if (!was_cached) {
    if (!workshop_.is_open()) {
      CO_TRY(co_await workshop_.boot(disk_));
      // What a step left in memory would be there for the next only if it was not cached.
      CO_TRY(co_await workshop_.run(tool_action({"uncover-run"})));
    }
    CO_TRY_LET(contents, input ? co_await input() : nullptr);
    CO_TRY(co_await workshop_.run(std::move(action), contents.get()));
    CO_TRY_LET(disk, co_await workshop_.capture(Contents::disk, recorder(key)));
    disk_.checkpoint = disk;
  }
  disk_.id = build_.template_id;
  disk_name_ = disk_.checkpoint->str();
  co_return ok();
}

// A fresh boot, so that nothing that a step left running is in the checkpoint.
Task<Result<void>> Builder::finalize(const BuildPlan& plan, bool names_user) {
  co_await log_.begin_step("finalize", "booting the template");
  Template made = disk_;
  made.shape.disk_mib += build_.spare_disk_mib;
  made.environment = plan.environment;
  made.setup = plan.setup;
  made.build = build_.id;
  // A Dockerfile that is built on this one starts as root, unless a user was named.
  Template recorded = made;
  if (!names_user) recorded.setup.user.clear();
  CO_TRY(co_await workshop_.bake(
      made, [recorded, now = parts_.options.now](Connection& db, const CheckpointId& checkpoint) {
        return record_ready(db, recorded, checkpoint, now());
      }));
  co_return ok();
}

}  // namespace airlock::control
