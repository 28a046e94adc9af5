#pragma once

#include <string>

#include "model/metadata_keys.h"

// A user's folder that has been copied into a sandbox. docs/workspace.md explains it.
namespace airlock {

inline constexpr auto workspace_folder = "/workspace";

// A path as it was typed, where a relative one begins at the workspace.
inline std::string path_from_workspace(const std::string& path) {
  if (path.starts_with('/') || path.starts_with('~')) return path;
  return path.empty() ? workspace_folder : workspace_folder + ("/" + path);
}

}  // namespace airlock
