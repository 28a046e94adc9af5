#pragma once

#include <chrono>
#include <string>

namespace airlock {

inline constexpr std::chrono::seconds default_ready_timeout = std::chrono::minutes(10);

// What is running in a template's checkpoint. Both commands are lines for a login shell.
struct Startup {
  std::string command;  // Run again after every boot.
  std::string ready;    // Repeated until it succeeds, before the checkpoint is taken.
  std::string user;
  std::string folder;
  std::chrono::seconds ready_timeout = default_ready_timeout;
  bool operator==(const Startup&) const = default;
};

// What a sandbox keeps of its template for life, besides the disk and the environment.
struct Setup {
  std::string user = "user";
  std::string folder;  // Empty: the user's home.
  Startup startup;
  bool operator==(const Setup&) const = default;
};

}  // namespace airlock
