#pragma once

// What Airlock itself reads in a sandbox's metadata, which forks inherit and no call changes.
namespace airlock {

// The label of the MCP servers that may use it.
inline constexpr auto mcp_label_key = "airlock.mcp";

// The name of its workspace's record, on the machine that the folder came from.
inline constexpr auto workspace_key = "airlock.workspace";

}  // namespace airlock
