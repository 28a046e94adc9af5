#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/control_routes.h"
#include "api/mcp/grant.h"

// What every tool is made of.
namespace airlock::api::mcp {

// After this long with no call, a sandbox that a model made is paused.
inline constexpr std::chrono::seconds idle_time = 15min;
inline constexpr std::chrono::seconds max_run_time = 10min;
// In base64 it stays under the 5 MB that models take.
inline constexpr size_t max_image_bytes = 3 * MiB;

struct Answer {
  static Answer of_text(std::string_view text);
  static Answer of_data(json::object data);

  void add_text(std::string_view text);
  // False unless the bytes begin as a PNG, JPEG, GIF or WebP does, and are few enough.
  bool add_image(std::string_view bytes);

  json::array content;
  json::object data;
  bool is_error = false;
};

struct ToolCall {
  // The sandbox that the argument names, if it has the grant's label and no more than the grant
  // allows. These two are the only ways by which a tool gets at a sandbox that it has not made.
  Task<Result<SandboxDetail>> reach();
  // The same, once it runs and has `idle_time` ahead of it.
  Task<Result<SandboxDetail>> use();

  Services& services() const { return control.services; }
  const ProjectId& project() const { return control.project(); }

  ControlCall& control;
  const Grant& grant;
  const json::object& arguments;  // They fit the tool's parameters.
  Fields fields{arguments};

  // A process to kill if the call does not see its end.
  std::optional<std::pair<SandboxId, uint32_t>> running;
};

struct Parameter {
  enum class Type { string, integer, boolean };

  std::string_view name;
  std::string_view about;
  Type type = Type::string;
  bool is_required = false;
};

inline constexpr Parameter sandbox_parameter{"sandbox", "The sandbox's id", {}, true};

struct Tool {
  enum class Effect { reads, adds, changes };

  std::string_view name;
  std::string_view about;
  Effect effect = Effect::changes;
  std::vector<Parameter> parameters;
  Task<Result<Answer>> (*run)(ToolCall&) = nullptr;
};

std::vector<Tool> sandbox_tools();
std::vector<Tool> command_tools();
std::vector<Tool> file_tools();
std::vector<Tool> web_tools();

// Tries again for a while if the template is being prepared.
Task<Result<Sandbox>> once_prepared(std::function<Task<Result<Sandbox>>()> start);

// Where a command starts, and a relative path. Empty for the user's home.
std::string folder_of(const SandboxDetail& detail);
std::string path_in(const SandboxDetail& detail, const std::string& path);

}  // namespace airlock::api::mcp
