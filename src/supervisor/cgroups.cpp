#include "supervisor/cgroups.h"

#include <fcntl.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/units.h"
#include "supervisor/machine.h"

namespace airlock::supervisor {
namespace {

constexpr auto controllers = "+cpu +memory +pids";
constexpr uint64_t cpu_period_us = 100'000;

// What a VMM needs besides its guest's share: for QEMU, mostly translated code.
constexpr uint64_t extra_memory = 256 * MiB;
constexpr uint64_t extra_cpu_percent = 50;

std::string installation_folder(const Layout& layout) {
  return "/sys/fs/cgroup/airlock-" + to_hex(sha256(layout.root)).substr(0, 12);
}

}  // namespace

Allowance allowance_for_vmm(Shape shape) {
  // Page tables, KVM's among them, grow with the guest.
  const uint64_t memory = shape.memory_mib * MiB;
  return {memory + memory / 128 + extra_memory, shape.vcpus * 100 + extra_cpu_percent,
          max_threads(shape)};
}

std::optional<Cgroups> Cgroups::open(const Layout& layout) {
  const auto folder = installation_folder(layout);
  if (!write_existing(parent_of(folder) + "/cgroup.subtree_control", controllers) ||
      !make_folder(folder, 0755) ||
      !write_existing(folder + "/cgroup.subtree_control", controllers)) {
    return std::nullopt;
  }
  return Cgroups(folder);
}

void Cgroups::remove_if_empty(const Layout& layout) {
  ::rmdir(installation_folder(layout).c_str());
}

Result<Fd> Cgroups::make(const std::string& name, Allowance allowance) const {
  const auto folder = folder_of(name);
  const auto limit = [&](const char* file, const std::string& value) {
    return write_existing(folder + "/" + file, value);
  };
  TRY(make_folder(folder, 0755));
  TRY(limit("memory.max", std::to_string(allowance.memory)));
  TRY(limit("pids.max", std::to_string(allowance.threads)));
  TRY(limit("cpu.max",
            fmt::format("{} {}", allowance.cpu_percent * cpu_period_us / 100, cpu_period_us)));
  // Keeps a guest's memory off the host's swap device.
  if (exists(folder + "/memory.swap.max")) TRY(limit("memory.swap.max", "0"));
  return open_file(folder, O_PATH | O_DIRECTORY);
}

bool Cgroups::ran_out_of_memory(const std::string& name) const {
  const auto events = read_file(folder_of(name) + "/memory.events");
  return events && events->find("\noom_kill 0\n") == std::string::npos;
}

Result<void> Cgroups::remove(const std::string& name) const {
  if (::rmdir(folder_of(name).c_str()) != 0 && errno != ENOENT) {
    return fail_errno("remove the cgroup {}", name);
  }
  return {};
}

}  // namespace airlock::supervisor
