#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/task.h"
#include "base/units.h"
#include "model/templates/build.h"

namespace airlock::control {

struct Parts;

// Of what its commands print, a build stores this much. A failure quotes the end in any case.
inline constexpr size_t max_logged_lines = 20'000;
inline constexpr size_t max_logged_bytes = 4 * MiB;

// Cuts a command's output into lines that are fit for a log.
class LineCutter {
 public:
  std::vector<std::string> add(std::string_view bytes);
  std::vector<std::string> finish() {
    return partial_.empty() ? std::vector<std::string>() : add("\n");
  }

 private:
  std::string partial_;
  bool after_return_ = false;
};

// A line that cannot be stored is no reason to fail a build.
class BuildLog {
 public:
  // With no build, nothing is stored.
  BuildLog(const Parts& parts, std::optional<BuildId> build)
      : parts_(parts), build_(std::move(build)) {}

  Task<void> begin_step(std::string step, std::string title);
  Task<void> say(std::string message, LogLevel level = LogLevel::info);
  Task<void> add_output(std::string_view bytes);
  Task<void> end_output();

  // Names the step, and quotes the last of its output.
  BuildFailure failure(const Error& cause) const;

 private:
  Task<void> store_output(std::vector<std::string> lines);
  Task<void> store(std::vector<BuildLogLine> lines);

  const Parts& parts_;
  std::optional<BuildId> build_;
  std::string step_ = "base";
  std::string title_;
  LineCutter cutter_;
  std::deque<std::string> tail_;
  size_t lines_ = 0;
  size_t bytes_ = 0;
  bool is_full_ = false;
};

}  // namespace airlock::control
