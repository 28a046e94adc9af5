#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/checkpoint.h"
#include "model/layout.h"

// The commands that talk to a server. Each gives the exit code.
namespace airlock::cli {

enum class Format { text, json };

struct NetworkOptions {
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  bool internet = false;
  bool none = false;

  bool is_given() const { return internet || !allow.empty() || !deny.empty(); }
};

struct AuditOptions {
  std::optional<std::string> sandbox;
  bool refused = false;
  size_t count = 1000;
  bool of_secrets = false;
  bool all_projects = false;
  bool as_lines = false;  // All of it, as JSON Lines.
};

struct SizeOptions {
  std::optional<int64_t> cpus;
  std::optional<std::string> memory;
};

struct SandboxOptions {
  std::string template_name = "base";
  std::vector<std::string> variables;  // NAME=value, or NAME for ours.
  std::vector<std::string> secrets;    // NAME, or VARIABLE=NAME.
  std::optional<int64_t> timeout_seconds;
  std::optional<std::string> durability;
  SizeOptions size;
  NetworkOptions network;
  std::optional<std::string> workspace;  // A folder to copy in.
  std::map<std::string, std::string> metadata;
};

struct ForkOptions {
  int64_t count = 1;
  std::optional<int64_t> timeout_seconds;
  bool inherit_secrets = false;
  std::optional<std::string> checkpoint;
};

struct BuildOptions {
  std::string name;  // NAME or NAME:TAG.
  std::vector<std::string> tags;
  std::optional<std::string> folder, dockerfile, image, registry_user;
  std::vector<std::string> arguments;  // NAME=value, or NAME for our variable.
  SizeOptions size, max_size;
  std::optional<std::string> disk, start, ready, ready_timeout;
  bool no_cache = false;
};

struct CommandOptions {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
  std::string user;
  std::string folder;
  bool no_terminal = false;
};

enum class Afterwards { remove, keep };

Result<int> print_env(const Layout& layout);

Result<int> create_sandbox(const Layout& layout, const SandboxOptions& options);
Result<int> list_sandboxes(const Layout& layout, Format format);
Result<int> print_logs(const Layout& layout, const std::string& id, Format format);
Result<int> remove_sandboxes(const Layout& layout, const std::vector<std::string>& ids);

Result<int> pause_sandbox(const Layout& layout, const std::string& id, Contents contents);
Result<int> resume_sandbox(const Layout& layout, const std::string& id, Contents contents);
Result<int> fork_sandbox(const Layout& layout, const std::string& id, const ForkOptions& options);
Result<int> take_checkpoint(const Layout& layout, const std::string& id, Contents contents);
Result<int> roll_back(const Layout& layout, const std::string& id, const std::string& checkpoint);
Result<int> list_checkpoints(const Layout& layout, const std::string& id, Format format);
Result<int> remove_checkpoints(const Layout& layout, const std::string& id,
                               const std::vector<std::string>& checkpoints);

// With no option given, these two print what is set.
Result<int> show_or_set_network(const Layout& layout, const std::string& id,
                                const NetworkOptions& options, Format format);
Result<int> show_or_set_ceiling(const Layout& layout, const std::string& project,
                                const NetworkOptions& options, Format format);
Result<int> print_audit(const Layout& layout, const AuditOptions& options, Format format);

Result<int> run(const Layout& layout, const SandboxOptions& sandbox, const CommandOptions& command,
                Afterwards afterwards);
Result<int> exec(const Layout& layout, const std::string& id, const CommandOptions& command);
Result<int> shell(const Layout& layout, const std::string& id, CommandOptions command);

Result<int> copy(const Layout& layout, const std::string& source, const std::string& destination,
                 const std::string& user);

// Each of `ports` is PORT or LOCAL:PORT. It runs until it is interrupted, or the sandbox ends.
Result<int> forward_ports(const Layout& layout, const std::string& id,
                          const std::vector<std::string>& ports, const std::string& address);

Result<int> build_template(const Layout& layout, const BuildOptions& options);
Result<int> list_templates(const Layout& layout, Format format);
// NAME:TAG removes only that tag.
Result<int> remove_templates(const Layout& layout, const std::vector<std::string>& names);
Result<int> tag_template(const Layout& layout, const std::string& name,
                         const std::vector<std::string>& tags);
Result<int> prune_build_cache(const Layout& layout);

Result<int> list_snapshots(const Layout& layout, Format format);
Result<int> remove_snapshots(const Layout& layout, const std::vector<std::string>& names);

Result<int> create_project(const Layout& layout, const std::string& name,
                           const std::string& organization, Format format);
Result<int> list_projects(const Layout& layout, Format format);
// "full", "none", or "default" for what the settings say.
Result<int> set_durability(const Layout& layout, const std::string& project,
                           const std::string& durability);
Result<int> remove_projects(const Layout& layout, const std::vector<std::string>& names);

Result<int> create_api_key(const Layout& layout, const std::string& project,
                           const std::string& name, Format format);
Result<int> list_api_keys(const Layout& layout, const std::string& project, Format format);
Result<int> remove_api_keys(const Layout& layout, const std::vector<std::string>& ids);

}  // namespace airlock::cli
