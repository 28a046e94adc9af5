#include "cli/client/templates/plan.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "cli/client/sandbox.h"
#include "cli/client/templates/context.h"
#include "cli/client/templates/dockerfile.h"
#include "cli/client/templates/image_archive.h"
#include "cli/typed_text.h"

namespace airlock::cli {
namespace {

constexpr std::string_view template_prefix = "airlock-template/";

// 0 if there is nothing there.
mode_t type_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

json::array array_of(const std::vector<std::string>& words) {
  json::array array(words.begin(), words.end());
  return array;
}

Result<json::object> declaration_of(const BuildOptions& options) {
  TRY(check_utf8("the name", options.name));
  json::object body{{"name", options.name}};
  for (const auto& tag : options.tags) TRY(check_utf8("the tag", tag));
  if (!options.tags.empty()) body["tags"] = array_of(options.tags);
  TRY(add_size(body, options.size));
  if (options.max_size.cpus) body["maxCpuCount"] = *options.max_size.cpus;
  TRY(add_mebibytes(body, "maxMemoryMB", "--max-memory", options.max_size.memory));
  TRY(add_mebibytes(body, "diskSizeMB", "--disk", options.disk));
  return body;
}

Result<void> set_command(json::object& start, std::string_view field,
                         const std::optional<std::string>& command) {
  if (!command) return ok();
  TRY(check_utf8("the command", *command));
  start[field] = *command;
  return ok();
}

Result<void> set_ready_timeout(json::object& start, const std::string& text) {
  const auto period = parse_period(parse_integer<uint32_t>(text) ? text + "s" : text);
  if (!period || period->count() == 0) {
    return fail(Code::invalid_argument,
                "--ready-timeout takes a period such as 90s or 5m, not \"{}\"", printable(text));
  }
  start["readyTimeout"] = std::chrono::ceil<std::chrono::seconds>(*period).count();
  return ok();
}

void set_base(json::object& start, std::string_view base) {
  if (base.starts_with(template_prefix)) {
    start["fromTemplate"] = base.substr(template_prefix.size());
  } else {
    start["fromImage"] = base;
  }
}

// A path that is misspelt should not be sent to a registry.
bool names_a_file(const std::string& image) {
  const auto ends_it = [&](std::string_view end) { return image.ends_with(end); };
  return image.starts_with('/') || image.starts_with('.') || type_of(image) == S_IFREG ||
         std::ranges::any_of(split(".tar .tgz .tar.gz .tar.zst .tar.xz .tar.bz2", ' '), ends_it);
}

Result<void> add_archive(BuildPlan& plan, const std::string& path) {
  if (type_of(path) == 0) return fail(Code::not_found, "there is no such file");
  if (type_of(path) != S_IFREG) return fail(Code::invalid_argument, "it must be a tar file");
  TRY(open_file(path, O_RDONLY));
  TRY_LET(image, ImageArchive::read(path));
  json::array hashes;
  for (const auto& layer : image.layers) {
    hashes.emplace_back(layer.hash);
    plan.uploads.push_back({layer.hash,
                            fmt::format("layer {} of {}", hashes.size(), image.layers.size()),
                            layer.size, [path, layer] { return open_layer(path, layer.member); }});
  }
  json::object config{{"WorkingDir", image.folder}, {"User", image.user}};
  config["Env"] = array_of(image.variables);
  json::object& archive = plan.start["fromArchive"].emplace_object();
  archive["layers"] = std::move(hashes);
  archive["config"] = std::move(config);
  return ok();
}

Result<void> add_image(BuildPlan& plan, const std::string& image) {
  if (image.empty()) return fail(Code::invalid_argument, "--image is empty");
  plan.base_label = "the image " + printable(image);
  if (names_a_file(image)) {
    const auto added = add_archive(plan, image);
    return added ? ok() : wrap(added.error(), "{}", printable(image));
  }
  TRY(check_utf8("the image", image));
  set_base(plan.start, image);
  return ok();
}

// The path within the tar that the server is to copy. It alone knows whether the destination of a
// lone file is a folder.
Result<std::string> source_of(const Gathered& gathered, std::string_view destination) {
  if (gathered.folders > 0 || gathered.files > 1 || destination.ends_with('/')) return ".";
  const std::string& name = gathered.tree.begin()->first;
  TRY(check_utf8("the name", name));
  if (name.find_first_of("*?[{") == std::string::npos) return name;
  return fail(Code::unsupported, "{} looks like a wildcard; copy it to a folder, ending in /",
              printable(name));
}

Result<Upload> upload_of(FileTree files, const std::string& label) {
  const auto tree = std::make_shared<const FileTree>(std::move(files));
  uint64_t size = 0;
  for (const auto& [path, entry] : *tree) size += entry.size;
  if (size > max_upload_bytes) {
    return fail(Code::too_large, "it copies {}, and the limit is {}; see .dockerignore",
                human_size(size), human_size(max_upload_bytes));
  }
  TRY_LET(hash, hash_of(*pack(*tree)));
  return Upload{hash, label, size, [tree] { return pack(*tree); }};
}

Result<void> add_step(BuildPlan& plan, Step step, const BuildContext& context) {
  json::object body{{"type", step.type}, {"label", step.label}};
  if (step.sources) {
    TRY_LET(gathered, context.gather(*step.sources));
    if (gathered.files + gathered.folders == 0) {
      plan.warnings.push_back(step.label + ": nothing matches");
      return ok();
    }
    TRY_LET(source, source_of(gathered, step.arguments.front()));
    step.arguments.insert(step.arguments.begin(), source);
    TRY_LET(upload, upload_of(std::move(gathered.tree), step.label));
    body["filesHash"] = upload.hash;
    plan.uploads.push_back(std::move(upload));
  }
  body["args"] = array_of(step.arguments);
  plan.start["steps"].as_array().push_back(std::move(body));
  plan.step_labels.push_back(step.label);
  return ok();
}

Result<IgnoreRules> read_ignore_rules(const std::string& folder, const std::string& dockerfile) {
  const std::string its_own = dockerfile + ".dockerignore";
  const std::string path = exists(its_own) ? its_own : folder + "/.dockerignore";
  if (!exists(path)) return IgnoreRules();
  TRY_LET(bytes, read_file(path));
  auto rules = IgnoreRules::parse(bytes);
  if (!rules) return wrap(rules.error(), "{}", printable(path));
  return rules;
}

Result<std::string> find_dockerfile(const std::string& folder) {
  for (const char* name : {"Dockerfile", "dockerfile", "Containerfile", "e2b.Dockerfile"}) {
    std::string path = folder + (folder.ends_with('/') ? "" : "/") + name;
    if (exists(path)) return path;
  }
  return fail(Code::not_found, "there is no Dockerfile in {}; name one with -f", printable(folder));
}

Result<BuildArguments> arguments_of(const BuildOptions& options) {
  TRY_LET(variables, parse_variables(options.arguments, "--build-arg"));
  BuildArguments arguments;
  for (const auto& variable : variables) {
    arguments.emplace(variable.key(), variable.value().get_string());
  }
  return arguments;
}

Result<void> add_recipe(BuildPlan& plan, const Recipe& recipe, const BuildContext& context) {
  set_base(plan.start, recipe.base);
  plan.base_label = recipe.base_label;
  for (const auto& step : recipe.steps) {
    const auto added = add_step(plan, step, context);
    if (!added) return wrap(added.error(), "{}", step.label);
  }
  for (const auto& name : recipe.unused_arguments) {
    plan.warnings.push_back(fmt::format("no ARG takes --build-arg {}", printable(name)));
  }
  TRY(set_command(plan.start, "startCmd", recipe.start));
  return set_command(plan.start, "readyCmd", recipe.ready);
}

Result<void> add_dockerfile(BuildPlan& plan, const BuildOptions& options) {
  const std::string& folder = *options.folder;
  if (type_of(folder) != S_IFDIR) {
    return fail(Code::invalid_argument,
                "{} is not a folder; a Dockerfile goes after -f, and an image after --image",
                printable(folder));
  }
  TRY_LET(path, options.dockerfile ? *options.dockerfile : find_dockerfile(folder));
  TRY_LET(bytes, read_file(path));
  TRY_LET(arguments, arguments_of(options));
  TRY_LET(ignored, read_ignore_rules(folder, path));
  TRY_LET(context, BuildContext::open(folder, std::move(ignored)));
  plan.start["dockerfile"] = true;
  const auto added = parse_dockerfile(bytes, arguments).and_then([&](const Recipe& recipe) {
    return add_recipe(plan, recipe, context);
  });
  return added ? ok() : wrap(added.error(), "{}", printable(path));
}

}  // namespace

Result<BuildPlan> BuildPlan::make(const BuildOptions& options) {
  if (!options.folder && !options.image) {
    return fail(Code::invalid_argument, "name a folder that has a Dockerfile, or an --image");
  }
  TRY_LET(declaration, declaration_of(options));
  BuildPlan plan;
  plan.declaration = std::move(declaration);
  plan.start["steps"].emplace_array();
  if (options.no_cache) plan.start["force"] = true;
  if (options.ready_timeout) TRY(set_ready_timeout(plan.start, *options.ready_timeout));
  TRY(options.image ? add_image(plan, *options.image) : add_dockerfile(plan, options));
  TRY(set_command(plan.start, "startCmd", options.start));
  TRY(set_command(plan.start, "readyCmd", options.ready));
  if (options.registry_user && !plan.start.contains("fromImage")) {
    return fail(Code::invalid_argument, "--registry-user is only for an image in a registry");
  }
  return plan;
}

std::string BuildPlan::name_of_step(const std::string& step) const {
  if (step == "base") return base_label;
  if (step == "finalize") return "its last step, which starts the template";
  const size_t number = parse_integer<size_t>(step).value_or(0);
  if (number >= 1 && number <= step_labels.size()) return step_labels[number - 1];
  return "step " + printable(step, 60);
}

}  // namespace airlock::cli
