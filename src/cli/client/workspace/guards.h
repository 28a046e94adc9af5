#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/units.h"

// What never comes back from a guest. Each `why_not` gives the reason, or nothing if there is none.
namespace airlock::cli {

inline constexpr size_t max_workspace_entries = 200'000;
inline constexpr uint64_t max_workspace_bytes = 4 * GiB;
inline constexpr size_t max_workspace_depth = 64;

// Whether Linux, macOS or Windows would take the name for .git.
bool names_git(std::string_view name);

// Git takes a folder of any name for a repository by this file, and runs what its config says.
// `start` is the start of its contents, or a link's target.
bool is_git_head(std::string_view name, std::string_view start);

// For a file, folder or link that the user's folder does not have yet.
std::optional<std::string> why_not_name(std::string_view name);

// `path` is the link's own, from the top of the workspace.
std::optional<std::string> why_not_link(std::string_view path, std::string_view target);

}  // namespace airlock::cli
