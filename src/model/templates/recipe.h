#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/templates/template.h"

// What a build is asked to do, and the commands that this comes to.
namespace airlock {

inline constexpr size_t max_build_steps = 500;
inline constexpr size_t max_image_layers = 256;

struct RegistryLogin {
  std::string username;
  std::string password;
};

// What one step hands on to the next.
struct BuildContext {
  Environment environment;
  std::string user;  // Empty, like the folder, until the image or a step names one.
  std::string folder;
};

struct FromImage {
  std::string reference;
  std::optional<RegistryLogin> login;
};

struct FromTemplate {
  std::string name;
};

// Layers that were uploaded, by their keys. With none, the disk starts empty.
struct FromArchive {
  std::vector<std::string> layers;
  BuildContext context;
};

struct BuildStep {
  enum class Kind { run, copy, env, arg, workdir, user };

  Kind kind = Kind::run;
  std::vector<std::string> arguments;
  std::string files;  // The key of the upload that a copy reads.
  std::string label;  // How its author knows it: "line 7: RUN make".
  bool force = false;
};

struct Recipe {
  std::variant<FromImage, FromTemplate, FromArchive> from;
  std::vector<BuildStep> steps;
  bool force = false;       // Nothing is taken from the cache.
  bool dockerfile = false;  // Steps start as root in /, not as `user` at home.
  std::optional<std::string> start_command;
  std::optional<std::string> ready_command;
  std::chrono::seconds ready_timeout = default_ready_timeout;
};

// In the order of their enum.
inline constexpr std::array step_kind_names = {"RUN", "COPY", "ENV", "ARG", "WORKDIR", "USER"};

// A program to run in a build's sandbox. What it does to a disk is cached under all of this.
struct Action {
  std::vector<std::string> command;
  std::string user = "root";
  std::string folder = "/";
  Environment environment;
  std::string files;  // The upload that is its input.

  bool operator==(const Action&) const = default;
};

Action shell_action(std::string line, std::string user, std::string folder,
                    Environment environment);

// One of the tools that the guest's init has for builds: src/guest/build/tools.h.
Action tool_action(std::vector<std::string> arguments);

struct PlannedStep {
  std::string title;
  std::optional<Action> action;  // None if it changes only the context.
  bool force = false;
};

struct BuildPlan {
  std::vector<PlannedStep> steps;
  Environment environment;
  Setup setup;
};

// That each step has the arguments of its kind.
Result<void> check_step(const BuildStep& step);

// `inherited` is the startup of the template that is built on, which holds unless the recipe has
// one.
Result<BuildPlan> plan_build(const Recipe& recipe, BuildContext context, const Startup& inherited);

// Names the disk that the action makes of the disk that `parent` names.
std::string cache_key(std::string_view parent, const Action& action);

}  // namespace airlock
