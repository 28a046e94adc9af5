#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/layout.h"
#include "model/settings.h"

// The commands that start and end a server. Each runs its own event loop, if it needs one.
namespace airlock::cli {

// Flags win over the settings file.
struct ServeOptions {
  std::optional<std::string> listen;
  std::vector<std::string> config;  // A key of a later file wins.
  std::optional<std::string> vmm;   // auto, firecracker or qemu
  std::string role = "all";
  std::optional<std::string> log_format;  // text or json
};

Result<void> require_root(std::string_view command, std::string_view to);

std::vector<std::string> settings_files(const Layout& layout, const ServeOptions& options);
Result<Settings> gather_settings(const Layout& layout, const ServeOptions& options);

Result<int> serve(const Layout& layout, const ServeOptions& options);

// Pauses every sandbox, ends the server, and unmounts the pool.
// A data directory that was named by the flag always wins over a server named by AIRLOCK_ADMIN_KEY.
Result<void> stop(const Layout& layout, bool named_by_flag);

Result<void> prepare(bool refresh, const std::vector<std::string>& templates = {});

}  // namespace airlock::cli
