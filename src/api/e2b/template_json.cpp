#include "api/e2b/template_json.h"

#include <algorithm>

#include "api/e2b/sandbox_json.h"
#include "api/input.h"
#include "api/limits.h"
#include "control/registry/formats.h"

namespace airlock::api {
namespace {

constexpr uint32_t default_memory_mib = 1024;
// Leaves room for what a ready command is prefixed with.
constexpr size_t max_script_bytes = 120 * KiB;
constexpr size_t max_credential_bytes = 16 * KiB;

RegistryLogin read_login(Fields& fields) {
  const auto text = [&](std::string_view name) {
    if (!fields.has(name)) fields.reject(name, "is required");
    return read_text(fields, name, max_credential_bytes);
  };
  const auto type = fields.string("type").value_or("registry");
  if (type == "gcp") return {"_json_key", text("serviceAccountJson")};
  if (type == "registry") return {text("username"), text("password")};
  fields.reject("type",
                "must be registry or gcp; for Amazon ECR, give the username AWS and what `aws ecr "
                "get-login-password` prints");
  return {};
}

Result<decltype(Recipe::from)> read_source(Fields& fields) {
  const auto image = read_text(fields, "fromImage", max_path_bytes);
  const auto other = read_text(fields, "fromTemplate", max_name_bytes + 1);
  const std::array given = {!image.empty(), !other.empty(), fields.has("fromArchive")};
  if (std::ranges::count(given, true) != 1) {
    return fail(Code::invalid_argument, "give one of fromImage, fromTemplate and fromArchive");
  }
  if (!other.empty()) return FromTemplate{other};
  if (image == empty_template) return FromArchive{};
  if (!image.empty()) {
    Fields login = fields.object("fromImageRegistry");
    return FromImage{
        image, fields.has("fromImageRegistry") ? std::optional(read_login(login)) : std::nullopt};
  }
  Fields archive = fields.object("fromArchive");
  Fields config = archive.object("config");
  auto layers = archive.strings("layers");
  if (layers.size() > max_image_layers) {
    archive.reject("layers", fmt::format("must be {} at most", max_image_layers));
  }
  TRY_LET(context, control::read_image_context(config));
  return FromArchive{std::move(layers), std::move(context)};
}

Result<BuildStep> parse_step(const json::value& value) {
  if (!value.is_object()) return fail(Code::invalid_argument, "it must be an object");
  Fields fields(value.get_object());
  const auto type = to_lower(fields.required_string("type"));
  const auto* const kind = std::ranges::find(step_kind_names, type, &to_lower);
  if (kind == step_kind_names.end())
    fields.reject("type", "must be RUN, COPY, ENV, ARG, WORKDIR or USER");
  BuildStep step{.arguments = fields.strings("args"),
                 .label = read_text(fields, "label", max_script_bytes),
                 .force = fields.boolean("force").value_or(false)};
  const auto files = read_text(fields, "filesHash", max_name_bytes);
  TRY(fields.check());
  step.kind = static_cast<BuildStep::Kind>(kind - step_kind_names.begin());
  if (step.kind == BuildStep::Kind::copy) step.files = files;
  for (const auto& argument : step.arguments) TRY(check_text("args", argument, max_script_bytes));
  return step;
}

Result<std::vector<BuildStep>> parse_steps(const json::value* list) {
  std::vector<BuildStep> steps;
  if (list == nullptr) return steps;
  if (!list->is_array() || list->get_array().size() > max_build_steps) {
    return fail(Code::invalid_argument, "steps must be a list of {} at most", max_build_steps);
  }
  for (const json::value& each : list->get_array()) {
    auto step = parse_step(each);
    if (!step) return wrap(step.error(), "step {}", steps.size() + 1);
    steps.push_back(std::move(*step));
  }
  return steps;
}

void add_sizes(json::object& object, const Build& build) {
  object["buildID"] = as_uuid(build.id);
  object["cpuCount"] = build.shape.vcpus;
  object["memoryMB"] = build.shape.memory_mib;
  object["diskSizeMB"] = build.shape.disk_mib;
  object["envdVersion"] = envd_version;
  if (!build.largest) return;
  object["maxCpuCount"] = build.largest->vcpus;
  object["maxMemoryMB"] = build.largest->memory_mib;
}

}  // namespace

Result<control::DeclareBuild> parse_declaration(const json::object& body, uint32_t default_vcpus) {
  Fields fields(body);
  const auto number = [&](std::string_view name, uint32_t least, uint32_t most,
                          uint32_t otherwise) {
    return static_cast<uint32_t>(fields.integer(name, least, most).value_or(otherwise));
  };
  control::DeclareBuild request{
      .name = fields.required_string(fields.has("name") || !fields.has("alias") ? "name" : "alias"),
      .tags = fields.strings("tags"),
      .shape = {number("cpuCount", 1, max_template_vcpus, default_vcpus),
                number("memoryMB", min_template_memory_mib, max_template_memory_mib,
                       default_memory_mib),
                number("diskSizeMB", min_template_disk_mib, max_template_disk_mib, 0)},
      .spare_disk_mib = number("minFreeDiskMb", 0, max_template_disk_mib, 0)};
  const Shape& shape = request.shape;
  if (shape.memory_mib % 2 != 0) fields.reject("memoryMB", "must be even");
  if (fields.has("maxCpuCount") || fields.has("maxMemoryMB")) {
    request.largest = {
        number("maxCpuCount", shape.vcpus, max_template_vcpus, shape.vcpus),
        number("maxMemoryMB", shape.memory_mib, max_template_memory_mib, shape.memory_mib)};
    if (request.largest->memory_mib % 2 != 0) fields.reject("maxMemoryMB", "must be even");
  }
  TRY(fields.check());
  return request;
}

Result<Recipe> parse_recipe(const json::object& body) {
  Fields fields(body);
  const auto script = [&](std::string_view name) {
    return fields.has(name) ? std::optional(read_text(fields, name, max_script_bytes))
                            : std::nullopt;
  };
  TRY_LET(source, read_source(fields));
  TRY_LET(steps, parse_steps(fields.find("steps")));
  Recipe recipe{
      std::move(source),
      std::move(steps),
      fields.boolean("force").value_or(false),
      fields.boolean("dockerfile").value_or(false),
      script("startCmd"),
      script("readyCmd"),
      std::chrono::seconds(
          fields.integer("readyTimeout", 1, 2h / 1s).value_or(default_ready_timeout.count()))};
  TRY(fields.check());
  return recipe;
}

json::array strings_json(const std::vector<std::string>& texts) {
  json::array list(texts.begin(), texts.end());
  return list;
}

json::object build_json(const Build& build) {
  json::object object = {{"status", to_string(build.status)},
                         {"tags", strings_json(build.tags)},
                         {"createdAt", to_rfc3339(build.created_at)},
                         {"updatedAt", to_rfc3339(build.finished_at.value_or(build.created_at))}};
  if (build.finished_at) object["finishedAt"] = to_rfc3339(*build.finished_at);
  add_sizes(object, build);
  return object;
}

json::object progress_json(const control::BuildProgress& progress) {
  const Build& build = progress.build;
  json::array lines;
  json::array entries;
  for (const BuildLogLine& line : progress.log) {
    lines.emplace_back(line.message);
    entries.emplace_back(json::object{{"timestamp", to_rfc3339(line.at)},
                                      {"level", to_string(line.level)},
                                      {"step", line.step},
                                      {"message", line.message}});
  }
  json::object object = {{"templateID", build.template_id.str()},
                         {"buildID", as_uuid(build.id)},
                         {"status", to_string(build.status)},
                         {"logs", std::move(lines)},
                         {"logEntries", std::move(entries)}};
  if (!build.failure) return object;
  auto& reason = object["reason"].emplace_object();
  reason["message"] = build.failure->message;
  if (!build.failure->step.empty()) reason["step"] = build.failure->step;
  return object;
}

json::object template_json(const control::TemplateView& view) {
  const TemplateRecord& record = view.record;
  const bool is_built_in = view.kind == Template::Kind::built_in;
  const auto names = strings_json({record.name.empty() ? record.id.str() : record.name});
  json::array tags;
  for (const Tag& tag : view.tags) tags.emplace_back(tag.name);
  // Declarations that were never started are forgotten, which may leave none.
  const Build shown = view.default_build.value_or(
      view.newest_build.value_or(Build{*BuildId::parse(std::string(32, '0')), record.id}));
  json::object object = {{"templateID", record.id.str()},
                         {"names", names},
                         {"aliases", names},
                         {"tags", std::move(tags)},
                         {"public", is_built_in},
                         {"builtIn", is_built_in},
                         {"isDefault", is_built_in},
                         {"buildStatus", to_string(shown.status)},
                         {"buildCount", record.builds},
                         {"spawnCount", record.spawns},
                         {"createdAt", to_rfc3339(record.created_at)},
                         {"updatedAt", to_rfc3339(record.updated_at)},
                         {"lastSpawnedAt", time_or_null(record.last_spawned_at)},
                         {"createdBy", nullptr}};
  add_sizes(object, shown);
  if (view.default_build) object["defaultBuild"] = build_json(*view.default_build);
  return object;
}

}  // namespace airlock::api
