#pragma once

#include "cli/serve.h"

// A `path` of "-" is stdout or stdin.
namespace airlock::cli {

Result<void> back_up(const Layout& layout, const ServeOptions& options, const std::string& path);
Result<void> restore(const Layout& layout, const ServeOptions& options, const std::string& path);

}  // namespace airlock::cli
