#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "cli/doctor/finding.h"
#include "model/layout.h"
#include "vmm/choice.h"

// Whether this host has what Airlock itself needs.
namespace airlock::cli {

struct PoolFacts {
  bool exists = false;
  bool is_image = false;
  bool data_directory_reflinks = false;
  bool kernel_has_btrfs = false;
  bool has_loop_devices = false;
  uint64_t free_bytes = 0;  // On the data directory's filesystem.
};

struct Readiness {
  std::string data_directory;
  Result<Settings> settings = Settings();
  // What a running server says that it uses. Code::not_found if there is none.
  Result<BackendChoice> server = Failure(Error{Code::not_found, ""});
  vmm::HostFacts vmm;
  std::string kernel_release;
  std::set<std::string> cgroup_controllers;
  bool has_tun = false;
  // The paths of every module, built in or not. Empty where the kernel came with no such lists.
  std::string kernel_modules;
  std::set<std::string> missing_programs;
  bool is_prepared = false;  // The cache holds a runtime and a base template.
  PoolFacts pool;
  uint64_t total_memory = 0;
  uint64_t available_memory = 0;
};

// Every program that Airlock or its recipes run, beyond those of any Linux system.
std::set<std::string> needed_programs();

// Blocks. It changes nothing and needs no root.
Readiness examine_readiness(const Layout& layout);

Findings judge_readiness(const Readiness& facts);

}  // namespace airlock::cli
