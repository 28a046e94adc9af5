#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "model/layout.h"

// The commands that start and end a server. Each runs its own event loop, if it needs one.
namespace airlock::cli {

// Flags win over the settings file.
struct ServeOptions {
  std::optional<std::string> listen;
  std::optional<std::string> config;
  std::optional<std::string> vmm;  // auto, firecracker or qemu
  std::string role = "all";
};

Result<void> serve(const Layout& layout, const ServeOptions& options);

// Ends every sandbox and the server, and unmounts the pool.
Result<void> stop(const Layout& layout);

Result<void> prepare(bool refresh);

}  // namespace airlock::cli
