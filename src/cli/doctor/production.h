#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/doctor/finding.h"

// What Firecracker's guide to production hosts asks of the kernel and the hardware.
namespace airlock::cli {

// What the kernel does not have, or does not show, is left empty.
struct KernelFacts {
  std::string release;
  bool is_virtual = false;
  bool smt_active = false;
  bool ksm_running = false;
  bool reports_ecc = false;
  std::vector<std::string> swap_devices;
  std::map<std::string, std::string> vulnerabilities;
  std::string microcode;
  std::optional<uint32_t> min_timer_period_us;  // Every kernel with KVM loaded has one.
  std::string nx_huge_pages;
  bool favors_cgroup_changes = false;
  bool has_serial_console = false;
  std::optional<uint32_t> console_log_level;
};

// {6, 12} for "6.12.9-amd64".
std::pair<int, int> major_and_minor(std::string_view release);

// Reads /proc and /sys beneath `root`.
KernelFacts read_kernel_facts(const std::string& root = "");

// None of these is a failure.
Findings judge_for_production(const KernelFacts& facts);

}  // namespace airlock::cli
