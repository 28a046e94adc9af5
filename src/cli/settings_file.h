#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/settings.h"

namespace airlock::cli {

// "auto", "firecracker" or "qemu".
std::optional<VmmPreference> parse_vmm_preference(std::string_view name);

// The bytes that a node's sandboxes may have in all, with overcommit.
inline uint64_t memory_capacity(const Settings& settings, uint64_t host_memory) {
  return static_cast<uint64_t>(static_cast<double>(settings.node_memory.value_or(host_memory)) *
                               settings.memory_overcommit);
}

// The bytes of a settings file, in UTF-8 or UTF-16. An error names the line.
Result<Settings> parse_settings(std::string_view text, Settings earlier = {});

// An error also names the file. One that is missing is Code::not_found.
Result<Settings> load_settings(const std::string& path, Settings earlier = {});

}  // namespace airlock::cli
