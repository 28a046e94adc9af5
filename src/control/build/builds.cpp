#include "control/build/builds.h"

#include <algorithm>

#include "control/build/builder.h"
#include "control/lookups.h"
#include "control/registry/formats.h"
#include "control/template_lookups.h"
#include "database/builds.h"
#include "database/quotas.h"
#include "database/replicas.h"
#include "database/sealing.h"
#include "database/snapshots.h"
#include "database/templates.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr size_t max_tags_per_build = 32;
constexpr auto cut_off = "the server was stopped during the build; its finished steps are cached";

Result<std::vector<std::string>> tags_of(const TemplateName& named, const DeclareBuild& request) {
  std::set<std::string> tags;
  if (named.tag) tags.insert(*named.tag);
  for (const auto& text : request.tags) {
    TRY_LET(tag, parse_tag("tags", text));
    tags.insert(tag);
  }
  if (tags.size() > max_tags_per_build) {
    return fail(Code::invalid_argument, "a build can be given {} tags at most", max_tags_per_build);
  }
  if (tags.empty()) tags.emplace(default_tag);
  return std::vector(tags.begin(), tags.end());
}

Result<TemplateRecord> find_or_make(Connection& db, const ProjectId& project,
                                    const std::string& name, WallTime now) {
  TRY_LET(known, database::find_template(db, project, name));
  if (known) return std::move(*known);
  TRY_LET(snapshot, database::find_snapshot(db, project, name));
  if (snapshot)
    return fail(Code::conflict, "{} is the name of a snapshot: delete that first", name);
  TemplateRecord record{TemplateId::generate(), project, name, now, now};
  TRY(database::insert_template(db, record));
  return record;
}

Result<Build> require_build(Connection& db, const ProjectId& project,
                            const std::string& template_name, const BuildId& id) {
  TRY_LET(record, require_template(db, project, TemplateName::split(template_name).name));
  TRY_LET(build, database::find_build(db, id));
  if (build && build->template_id == record.id) return std::move(*build);
  return fail(Code::not_found, "template {} has no build {}", record.name, as_uuid(id));
}

// So that a slip is refused at once, and not after a wait in the queue.
Result<void> check_recipe(const ProjectId& project, const Recipe& recipe) {
  if (const auto* image = std::get_if<FromImage>(&recipe.from))
    TRY(ImageReference::parse(image->reference));
  if (const auto* archive = std::get_if<FromArchive>(&recipe.from)) {
    for (const auto& key : archive->layers) TRY(UploadName::parse(project, key));
  }
  for (const BuildStep& step : recipe.steps) {
    if (!step.files.empty()) TRY(UploadName::parse(project, step.files));
  }
  TRY(plan_build(recipe, {}, {}));
  return ok();
}

Result<void> record_failure(Connection& db, const BuildId& id, const BuildFailure& failure,
                            WallTime now) {
  TRY_LET(build, require_building(db, id));
  build.status = BuildStatus::error;
  build.finished_at = now;
  build.failure = failure;
  TRY(database::update_build(db, build));
  const std::string headline = failure.message.substr(0, failure.message.find('\n'));
  TRY(database::append_log(db, id, {{now, LogLevel::error, failure.step, headline}}));
  return database::release_untagged(db, build.template_id);
}

}  // namespace

Builds::Builds(const Parts& parts, Jobs& jobs)
    : parts_(parts),
      jobs_(jobs),
      uploads_(*parts.uploads),
      claims_(std::make_unique<StepClaims>()) {}

Builds::~Builds() = default;

Task<Result<void>> Builds::recover() {
  return parts_.database->write([now = parts_.options.now()](Connection& db) -> Result<void> {
    TRY_LET(builders, database::list_unclaimed_builders(db));
    for (const SandboxId& id : builders) TRY(database::want_gone(db, id, cut_off, now));
    return database::fail_unfinished_builds(db, cut_off, now);
  });
}

Task<Result<DeclaredBuild>> Builds::declare(ProjectId project, DeclareBuild request) {
  CO_TRY_LET(named, TemplateName::parse("name", request.name));
  if (named.name == base_template) {
    co_return fail(Code::invalid_argument, "name must not be that of the built-in template");
  }
  CO_TRY_LET(tags, tags_of(named, request));
  co_return co_await parts_.database->write(
      [&, now = parts_.options.now()](Connection& db) -> Result<DeclaredBuild> {
        TRY(database::check_open(db, project));
        TRY_LET(record, find_or_make(db, project, named.name, now));
        TRY(check_room_for_tags(db, record, tags));
        const Build build{.id = generate_build_id(),
                          .template_id = record.id,
                          .shape = request.shape,
                          .largest = request.largest,
                          .spare_disk_mib = request.spare_disk_mib,
                          .tags = tags,
                          .created_at = now};
        TRY(database::insert_build(db, build));
        return DeclaredBuild{record.name, build};
      });
}

Task<Result<void>> Builds::start(ProjectId project, std::string template_name, BuildId id,
                                 Recipe recipe) {
  const Executor executor = co_await this_executor;
  CO_TRY(check_recipe(project, recipe));
  if (parts_.closed) co_return stopping();
  if (queue_.size() >= max_queued_builds) {
    co_return fail(Code::exhausted, "{} builds are queued already", queue_.size());
  }
  const auto claim = parts_.claims->hold(database::build_claim(id));
  CO_TRY_LET(build, co_await parts_.database->write([&](Connection& db) -> Result<Build> {
    TRY(database::check_open(db, project));
    TRY(database::check_storage_quota(db, project));
    TRY_LET(found, require_build(db, project, template_name, id));
    if (found.status != BuildStatus::waiting) {
      return fail(Code::conflict, "build {} has been started already", as_uuid(id));
    }
    TRY(parts_.claims->take(db, claim));
    found.status = BuildStatus::building;
    TRY(database::update_build(db, found));
    return std::move(found);
  }));
  // The next start of the server records it as cut off.
  if (parts_.closed) co_return stopping();
  queue_.push_back({project, id, claim});
  jobs_.start(executor, build.template_id,
              [this, project, build, recipe = std::move(recipe)](Task<void> interruption) {
                return carry_out(project, build, recipe, std::move(interruption));
              });
  co_return ok();
}

// In their order, but a project that has fewer running goes first.
void Builds::let_next_run() {
  std::map<ProjectId, size_t> running;
  size_t total = 0;
  for (const Place& place : queue_) {
    running[place.project] += place.is_running ? 1 : 0;
    total += place.is_running ? 1 : 0;
  }
  for (; total < std::min(queue_.size(), parts_.options.builds_at_once); ++total) {
    Place& next = *std::ranges::min_element(queue_, {}, [&](const Place& place) {
      return std::pair(place.is_running, running[place.project]);
    });
    next.is_running = true;
    ++running[next.project];
    moved_.notify_all();
  }
}

Task<void> Builds::await_turn(const BuildId& id, BuildLog& log) {
  const auto may_run = [&] { return std::ranges::find(queue_, id, &Place::build)->is_running; };
  let_next_run();
  if (!may_run()) co_await log.say("waiting for other builds");
  // Each step of theirs has a deadline.
  while (!may_run()) co_await moved_.wait();
}

Task<void> Builds::carry_out(ProjectId project, Build build, Recipe recipe,
                             Task<void> interruption) {
  const OnExit leave([&] {
    queue_.erase(std::ranges::find(queue_, build.id, &Place::build));
    let_next_run();
  });
  BuildLog log(parts_, build.id);
  Workshop workshop(parts_, project, log);
  Builder builder(parts_, uploads_, *claims_, project, build, log, workshop);
  const auto work = [&]() -> Task<Result<void>> {
    co_await await_turn(build.id, log);
    co_return co_await builder.run(std::move(recipe));
  };
  const auto ended = co_await unless(std::move(interruption), work());
  const auto outcome = ended.value_or(parts_.keyring->refuse_if_revoked(project).and_then(
      []() -> Result<void> { return fail(Code::unavailable, "{}", cut_off); }));
  co_await workshop.close();
  if (outcome) co_return;
  // It fails if the template has been deleted.
  std::ignore = co_await parts_.database->write([&, now = parts_.options.now()](Connection& db) {
    return record_failure(db, build.id, log.failure(outcome.error()), now);
  });
}

Task<Result<BuildProgress>> Builds::progress(ProjectId project, std::string template_name,
                                             BuildId id, size_t log_offset, size_t log_limit) {
  return parts_.database->read([=](Connection& db) -> Result<BuildProgress> {
    TRY_LET(build, require_build(db, project, template_name, id));
    TRY_LET(log, database::read_log(db, id, log_offset, log_limit));
    return BuildProgress{std::move(build), std::move(log)};
  });
}

Task<Result<size_t>> Builds::clear_cache(ProjectId project) {
  if (std::ranges::count(queue_, project, &Place::project) == 0)
    CO_TRY(co_await uploads_.clear(project));
  co_return co_await parts_.database->write(
      [&](Connection& db) { return database::clear_cache(db, project); });
}

}  // namespace airlock::control
