#include "model/templates/recipe.h"

#include <filesystem>

#include "base/digest.h"
#include "model/guest_defaults.h"
#include "model/limits.h"
#include "model/templates/expansion.h"

namespace airlock {
namespace {

using Kind = BuildStep::Kind;

constexpr size_t max_title_bytes = 300;

std::string argument(const BuildStep& step, size_t index) {
  return index < step.arguments.size() ? step.arguments[index] : "";
}

std::string title_of(const BuildStep& step) {
  if (!step.label.empty()) return printable(step.label, max_title_bytes);
  std::string title = step_kind_names.at(static_cast<size_t>(step.kind));
  // A value may be a secret, so variables are shown by name.
  const bool names_only = step.kind == Kind::env || step.kind == Kind::arg;
  const size_t shown = names_only ? step.arguments.size() : step.kind == Kind::copy ? 2 : 1;
  for (size_t at = 0; at < shown; at += names_only ? 2 : 1) title += " " + argument(step, at);
  return printable(title, max_title_bytes);
}

// Clients pack only what a pattern matches, so all that matters is where those files start.
std::string fixed_part_of(std::string_view source) {
  const size_t wildcard = source.find_first_of("*?[{");
  if (wildcard == std::string_view::npos) return std::string(source);
  const size_t slash = source.rfind('/', wildcard);
  return slash == std::string_view::npos ? "." : std::string(source.substr(0, slash));
}

class Planner {
 public:
  Planner(BuildContext context, bool dockerfile)
      : context_(std::move(context)), dockerfile_(dockerfile) {}

  Result<std::optional<Action>> take(const BuildStep& step) {
    TRY(check_step(step));
    switch (step.kind) {
      case Kind::run: return run(step);
      case Kind::copy: return copy(step);
      case Kind::env: return set(step, context_.environment);
      case Kind::arg: return set(step, arguments_);
      case Kind::workdir: return change_folder(step);
      case Kind::user: break;
    }
    TRY_LET(name, expand(argument(step, 0)));
    if (name.empty()) return fail(Code::invalid_argument, "it names no user");
    context_.user = name;
    return tool_action({"user", name});
  }

  const BuildContext& context() const { return context_; }
  std::string user() const {
    if (!context_.user.empty()) return context_.user;
    return dockerfile_ ? "root" : Setup().user;
  }
  std::string folder() const {
    return context_.folder.empty() && dockerfile_ ? "/" : context_.folder;
  }

 private:
  // The guest's own accounts cannot be asked here, and this is where a build puts a home.
  std::string usual_home() const { return user() == "root" ? "/root" : "/home/" + user(); }

  Environment environment() const {
    Environment all = context_.environment;
    all.insert(arguments_.begin(), arguments_.end());
    return all;
  }

  Result<std::string> expand(std::string_view text) const {
    Environment variables = environment();
    variables.insert(
        {{"PATH", std::string(default_path)}, {"HOME", usual_home()}, {"USER", user()}});
    return expand_variables(text, variables);
  }

  Action run(const BuildStep& step) const {
    const std::string other = argument(step, 1);
    return shell_action(argument(step, 0), other.empty() ? user() : other, folder(), environment());
  }

  Result<std::optional<Action>> copy(const BuildStep& step) const {
    TRY_LET(destination, expand(argument(step, 1)));
    TRY_LET(owner, expand(argument(step, 2)));
    if (owner.empty()) owner = dockerfile_ ? "0:0" : user();
    Action action = tool_action({"copy", fixed_part_of(argument(step, 0)), destination, user(),
                                 folder(), owner, argument(step, 3)});
    action.files = step.files;
    return action;
  }

  // As in a Dockerfile, each value sees the variables as they were before the step.
  Result<std::optional<Action>> set(const BuildStep& step, Environment& variables) const {
    Environment changed = variables;
    for (size_t at = 0; at < step.arguments.size(); at += 2) {
      TRY_LET(value, expand(step.arguments[at + 1]));
      changed[step.arguments[at]] = std::move(value);
      TRY(check_environment("the environment", changed));
    }
    variables = std::move(changed);
    return std::nullopt;
  }

  Result<std::optional<Action>> change_folder(const BuildStep& step) {
    TRY_LET(path, expand(argument(step, 0)));
    if (path == "~" || path.starts_with("~/")) path.replace(0, 1, usual_home());
    const std::filesystem::path from = folder().empty() ? usual_home() : folder();
    context_.folder = (from / path).lexically_normal();
    if (context_.folder.size() > 1 && context_.folder.ends_with('/')) context_.folder.pop_back();
    // Commands will run as `user` unless a USER follows, and must be able to write there.
    return tool_action({"folder", context_.folder, context_.user.empty() ? Setup().user : user()});
  }

  BuildContext context_;
  Environment arguments_;
  bool dockerfile_;
};

}  // namespace

Action shell_action(std::string line, std::string user, std::string folder,
                    Environment environment) {
  return {{"/bin/bash", "-l", "-c", std::move(line)},
          std::move(user),
          std::move(folder),
          std::move(environment)};
}

Action tool_action(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "/proc/1/exe");
  return {std::move(arguments)};
}

Result<void> check_step(const BuildStep& step) {
  const auto needs = [&](std::string_view what) {
    return fail(Code::invalid_argument, "{} needs {}",
                step_kind_names.at(static_cast<size_t>(step.kind)), what);
  };
  if (step.kind == Kind::env || step.kind == Kind::arg) {
    const bool fits = step.arguments.size() % 2 == 0 && step.arguments.size() <= 2 * 256;
    return fits ? ok() : needs("up to 256 names, each with a value");
  }
  if (step.arguments.empty()) return needs("an argument");
  if (step.kind != Kind::copy) return ok();
  if (argument(step, 1).empty() || step.files.empty()) {
    return needs("a source, a destination and a filesHash");
  }
  const std::string mode = argument(step, 3);
  if (!mode.empty() && parse_integer<uint32_t>(mode, 8).value_or(UINT32_MAX) > 07777) {
    return needs("its mode in octal, such as 0644");
  }
  return ok();
}

Result<BuildPlan> plan_build(const Recipe& recipe, BuildContext context, const Startup& inherited) {
  Planner planner(std::move(context), recipe.dockerfile);
  BuildPlan plan;
  bool force = recipe.force;
  for (const BuildStep& step : recipe.steps) {
    const std::string title = title_of(step);
    auto action = planner.take(step);
    if (!action) return wrap(action.error(), "step {} ({})", plan.steps.size() + 1, title);
    force = force || step.force;
    plan.steps.push_back({title, std::move(*action), force});
  }
  const BuildContext& last = planner.context();
  plan.environment = last.environment;
  if (!last.user.empty()) plan.setup.user = last.user;
  plan.setup.folder = last.folder;
  Startup& startup = plan.setup.startup = inherited;
  // A new start command also ends the old one's ready command. A ready command replaces only that.
  if (recipe.start_command || (recipe.ready_command && inherited.command.empty())) {
    startup = {recipe.start_command.value_or(""), "", planner.user(), planner.folder()};
  }
  if (recipe.ready_command) startup.ready = *recipe.ready_command;
  if (recipe.ready_command || recipe.ready_timeout != default_ready_timeout) {
    startup.ready_timeout = recipe.ready_timeout;
  }
  return plan;
}

std::string cache_key(std::string_view parent, const Action& action) {
  std::string text;
  const auto add = [&](std::string_view part) { text += fmt::format("{}:{}", part.size(), part); };
  add(parent);
  for (const auto* part : {&action.user, &action.folder, &action.files}) add(*part);
  for (const auto& word : action.command) add(word);
  text += ';';
  for (const auto& [name, value] : action.environment) {
    add(name);
    add(value);
  }
  return to_hex(sha256(text));
}

}  // namespace airlock
