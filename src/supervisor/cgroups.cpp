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
constexpr uint64_t extra_cpu_us = cpu_period_us / 2;

std::string installation_folder(const Layout& layout) {
  return "/sys/fs/cgroup/airlock-" + to_hex(sha256(layout.root)).substr(0, 12);
}

}  // namespace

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

Result<Fd> Cgroups::make(const VmId& vm, Shape shape) const {
  const auto folder = folder_of(vm);
  const auto limit = [&](const char* name, const std::string& value) {
    return write_existing(folder + "/" + name, value);
  };
  TRY(make_folder(folder, 0755));
  // Page tables, KVM's among them, grow with the guest.
  const uint64_t memory = shape.memory_mib * MiB;
  TRY(limit("memory.max", std::to_string(memory + memory / 128 + extra_memory)));
  TRY(limit("pids.max", std::to_string(max_threads(shape))));
  TRY(limit("cpu.max",
            fmt::format("{} {}", shape.vcpus * cpu_period_us + extra_cpu_us, cpu_period_us)));
  // Keeps a guest's memory off the host's swap device.
  if (exists(folder + "/memory.swap.max")) TRY(limit("memory.swap.max", "0"));
  return open_file(folder, O_PATH | O_DIRECTORY);
}

bool Cgroups::ran_out_of_memory(const VmId& vm) const {
  const auto events = read_file(folder_of(vm) + "/memory.events");
  return events && events->find("\noom_kill 0\n") == std::string::npos;
}

Result<void> Cgroups::remove(const VmId& vm) const {
  if (::rmdir(folder_of(vm).c_str()) != 0 && errno != ENOENT) {
    return fail_errno("remove the cgroup of VM {}", vm.str());
  }
  return {};
}

}  // namespace airlock::supervisor
