#pragma once

#include "cli/client/commands.h"

namespace airlock::cli {

// `airlock console`.
Result<int> print_console_link(const Layout& layout, const std::optional<std::string>& project,
                               Format format);

}  // namespace airlock::cli
