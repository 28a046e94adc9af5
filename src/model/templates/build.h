#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/templates/template.h"

// A project's own templates, as they are recorded.
namespace airlock {

inline constexpr uint32_t max_template_vcpus = 64;
inline constexpr uint32_t min_template_memory_mib = 256;
inline constexpr uint32_t max_template_memory_mib = 512 * 1024;
inline constexpr uint32_t min_template_disk_mib = 256;
inline constexpr uint32_t max_template_disk_mib = 1024 * 1024;
inline constexpr uint32_t default_template_disk_mib = 10 * 1024;
inline constexpr size_t max_tags_per_template = 1000;
// Each has a checkpoint. Past this, the oldest goes, and is made again if it is asked for.
inline constexpr size_t max_sizes_per_template = 16;

// E2B's clients take a build's id for a UUID.
BuildId generate_build_id();
std::string as_uuid(const BuildId& id);
std::optional<BuildId> parse_uuid(std::string_view text);

enum class BuildStatus { waiting, building, ready, error };

struct BuildFailure {
  std::string step;  // "base", "finalize" or a number from 1.
  std::string message;
};

struct Build {
  BuildId id;
  TemplateId template_id;
  BuildStatus status = BuildStatus::waiting;
  Shape shape;  // Until it is ready, a disk of 0 is that of what it is built on.
  std::optional<Size> largest;
  uint32_t spare_disk_mib = 0;    // Added to the disk after the last step.
  std::vector<std::string> tags;  // Those that it is to get; once it is ready, those that it has.
  WallTime created_at;
  std::optional<WallTime> finished_at;
  std::optional<BuildFailure> failure;
  std::optional<CheckpointId> disk;  // After its latest step. It is let go with its last tag.
};

struct TemplateRecord {
  TemplateId id;
  ProjectId project;
  std::string name;
  WallTime created_at;
  WallTime updated_at;
  int64_t builds = 0;
  int64_t spawns = 0;
  std::optional<WallTime> last_spawned_at;
};

struct Tag {
  std::string name;
  BuildId build;
  WallTime created_at;
};

enum class LogLevel { debug, info, warn, error };

// As stored, and as the API shows them; in the order of their enums.
inline constexpr std::array build_status_names = {"waiting", "building", "ready", "error"};
inline constexpr std::array log_level_names = {"debug", "info", "warn", "error"};
inline const char* to_string(BuildStatus status) {
  return build_status_names.at(static_cast<size_t>(status));
}
inline const char* to_string(LogLevel level) {
  return log_level_names.at(static_cast<size_t>(level));
}

struct BuildLogLine {
  WallTime at;
  LogLevel level = LogLevel::info;
  std::string step;  // As in a BuildFailure.
  std::string message;
};

}  // namespace airlock
