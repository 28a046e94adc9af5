#pragma once

#include "cli/client/commands.h"

namespace airlock::cli {

// With the network and the secrets of SandboxOptions, what the model is allowed.
struct McpOptions {
  std::vector<std::string> templates;
  std::optional<std::string> label, max_output, max_sandboxes;
  bool public_previews = false;
};

// MCP on stdin and stdout, until stdin ends. It passes each request to the server's /mcp, which has
// the tools.
Result<int> serve_mcp(const Layout& layout, const SandboxOptions& sandbox,
                      const McpOptions& options);

}  // namespace airlock::cli
