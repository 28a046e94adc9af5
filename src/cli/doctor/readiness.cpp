#include "cli/doctor/readiness.h"

#include <algorithm>
#include <array>

#include "base/units.h"
#include "cli/doctor/production.h"
#include "cli/settings_file.h"

namespace airlock::cli {
namespace {

constexpr uint64_t sandbox_memory = 1 * GiB;  // Of the base template.
constexpr uint64_t least_first_disk = 3 * GiB;
constexpr uint64_t comfortable_disk = 5 * GiB;

enum class Use { recipes, pool_image };

struct Program {
  const char* name;
  const char* package;
  Use use;
};

constexpr std::array programs = {
    Program{"mmdebstrap", "mmdebstrap", Use::recipes},
    Program{"mke2fs", "e2fsprogs", Use::recipes},
    Program{"zstd", "zstd", Use::recipes},
    Program{"xz", "xz-utils", Use::recipes},
    Program{"cpio", "cpio", Use::recipes},
    Program{"depmod", "kmod", Use::recipes},
    Program{"mkfs.btrfs", "btrfs-progs", Use::pool_image},
};

Settings settings_of(const Readiness& facts) { return facts.settings.value_or(Settings()); }

bool needs_pool_image(const Readiness& facts) {
  if (facts.pool.exists) return facts.pool.is_image;
  return !facts.pool.data_directory_reflinks || settings_of(facts).storage_max_size;
}

Finding judge_settings(const Readiness& facts) {
  const auto path = Layout{facts.data_directory}.settings();
  if (facts.settings) return {"settings", Verdict::ok, path + " is valid"};
  const auto& error = facts.settings.error();
  if (error.code == Code::not_found) {
    return {"settings", Verdict::ok, fmt::format("there is no {}, so the defaults apply", path)};
  }
  if (error.code == Code::forbidden) {
    return {"settings", Verdict::note, fmt::format("cannot read {}; assuming the defaults", path),
            "Run this with sudo, or as a member of the group airlock."};
  }
  return {"settings", Verdict::failure, error.message,
          "Correct the file; docs/settings.md lists its keys."};
}

Finding judge_server(const Readiness& facts) {
  if (facts.server) return {"server", Verdict::ok, "running on " + facts.data_directory};
  const auto& error = facts.server.error();
  if (error.code == Code::not_found) {
    return {"server", Verdict::note, "not running on " + facts.data_directory,
            "Start it with `sudo airlock serve`."};
  }
  if (error.code == Code::forbidden) {
    return {"server", Verdict::note, "cannot look into " + facts.data_directory,
            "Run this with sudo, or as a member of the group airlock."};
  }
  return {"server", Verdict::warning, "running, but not ready: " + error.message,
          "A first start takes a while. If this lasts, read the server's log."};
}

Finding describe_backend(const BackendChoice& choice, std::string_view verb) {
  const auto detail = fmt::format("{} {}, with {} isolation: {}", to_string(choice.backend), verb,
                                  isolation_of(choice.backend), choice.reason);
  if (choice.backend != Backend::qemu_emulated) return {"backend", Verdict::ok, detail};
  return {"backend", Verdict::warning, detail,
          "QEMU's emulator is slow and is no security boundary, so only its jail confines a guest. "
          "For hostile code, use a host with KVM."};
}

Finding judge_backend(const Readiness& facts) {
  if (facts.server) return describe_backend(*facts.server, "runs");
  const auto ranked = vmm::rank_backends(facts.vmm, settings_of(facts));
  if (ranked) return describe_backend(ranked->front(), "would run");
  return {"backend", Verdict::failure, ranked.error().message,
          "Give the host what is missing, or change `vmm` or `require_kvm` in the settings."};
}

Finding judge_kvm(const Readiness& facts) {
  if (facts.vmm.kvm) return {"kvm", Verdict::ok, "the CPU can virtualize, and /dev/kvm is there"};
  return {"kvm", Verdict::warning, facts.vmm.kvm.error().message,
          "Enable virtualization in the firmware, or nested virtualization on a cloud VM, and load "
          "kvm_intel or kvm_amd."};
}

Finding judge_firecracker(const Readiness& facts) {
  const auto& found = facts.vmm.firecracker;
  if (found && found->is_glibc_build) {
    return {
        "firecracker", Verdict::warning,
        fmt::format("the one in {} is a glibc build, which has no seccomp policy", found->folder),
        "Run `sudo scripts/install-firecracker`, and restart the server."};
  }
  if (found)
    return {"firecracker", Verdict::ok, fmt::format("{} in {}", found->version, found->folder)};
  if (!facts.vmm.kvm) {
    return {"firecracker", Verdict::note, found.error().message + "; it would need KVM"};
  }
  return {"firecracker", Verdict::warning, found.error().message,
          "Run `sudo scripts/install-firecracker`, and restart the server."};
}

Finding judge_kernel(const Readiness& facts) {
  // Jails are made with mount_setattr().
  if (major_and_minor(facts.kernel_release) >= std::pair(5, 12)) {
    return {"kernel", Verdict::ok, "Linux " + facts.kernel_release};
  }
  return {"kernel", Verdict::failure,
          fmt::format("Linux {} is older than 5.12", facts.kernel_release),
          "Upgrade to a kernel that still gets security fixes."};
}

Finding judge_cgroups(const Readiness& facts) {
  std::vector<std::string> missing;
  for (const auto* controller : {"cpu", "memory", "pids"}) {
    if (!facts.cgroup_controllers.contains(controller)) missing.emplace_back(controller);
  }
  if (missing.empty())
    return {"cgroups", Verdict::ok, "cgroup v2 limits each VMM's CPU, memory and threads"};
  return {"cgroups", Verdict::warning,
          fmt::format("VMMs get no cgroup limits, as cgroup v2 lacks: {}", join(missing, ", ")),
          "Boot with `systemd.unified_cgroup_hierarchy=1`, and without `cgroup_disable`."};
}

Finding judge_network(const Readiness& facts) {
  if (!facts.has_tun) {
    return {"network", Verdict::failure, "there is no /dev/net/tun",
            "Run `sudo modprobe tun`, or pass that device to the container."};
  }
  if (facts.kernel_modules.empty()) {
    return {"network", Verdict::ok, "TUN is there; the server tries nftables when it starts"};
  }
  if (facts.kernel_modules.find("/nft_tproxy.ko") == std::string::npos) {
    return {"network", Verdict::failure, "the kernel's nftables has no TPROXY",
            "Install the kernel's module nft_tproxy, or a kernel with CONFIG_NFT_TPROXY."};
  }
  return {"network", Verdict::ok, "the kernel has TUN, and nftables with TPROXY"};
}

Finding judge_pool(const Readiness& facts) {
  if (!needs_pool_image(facts)) {
    return {"pool", Verdict::ok, "a plain folder, since the data directory can reflink"};
  }
  if (!facts.pool.kernel_has_btrfs) {
    return {"pool", Verdict::failure, "it has to be a btrfs image, and the kernel has no btrfs",
            "Install the kernel's btrfs module, or put the data directory on XFS."};
  }
  if (!facts.pool.has_loop_devices) {
    return {"pool", Verdict::failure,
            "it has to be a btrfs image, and there is no /dev/loop-control",
            "Run `sudo modprobe loop`, or put the data directory on btrfs or XFS."};
  }
  return {"pool", Verdict::ok, "a btrfs image on a loop device"};
}

Finding judge_programs(const Readiness& facts) {
  std::vector<std::string> names;
  std::vector<std::string> packages;
  bool needed_now = false;
  for (const auto& program : programs) {
    if (!facts.missing_programs.contains(program.name)) continue;
    if (program.use == Use::pool_image && (facts.pool.exists || !needs_pool_image(facts))) continue;
    names.emplace_back(program.name);
    packages.emplace_back(program.package);
    needed_now |= program.use == Use::pool_image || !facts.is_prepared;
  }
  if (names.empty()) return {"programs", Verdict::ok, "all that Airlock runs are installed"};
  return {"programs", needed_now ? Verdict::failure : Verdict::warning,
          "missing: " + join(names, ", "),
          fmt::format("Run `sudo apt-get install {}`.", join(packages, " "))};
}

Finding judge_memory(const Readiness& facts) {
  const auto settings = settings_of(facts);
  const auto admitted = memory_capacity(settings, facts.total_memory);
  const auto detail = fmt::format(
      "{} of {} available; the limit is {} sandboxes of {}", human_size(facts.available_memory),
      human_size(facts.total_memory), admitted / sandbox_memory, human_size(sandbox_memory));
  if (admitted < sandbox_memory) {
    return {"memory", Verdict::failure, detail,
            "Add memory, or raise `node.memory` or `memory_overcommit`."};
  }
  if (facts.available_memory < sandbox_memory) {
    return {"memory", Verdict::warning, detail,
            "Free some: when memory runs out, sandboxes are killed first."};
  }
  return {"memory", Verdict::ok, detail};
}

Finding judge_disk(const Readiness& facts) {
  const auto detail =
      fmt::format("{} free for {}", human_size(facts.pool.free_bytes), facts.data_directory);
  if (facts.pool.free_bytes >= comfortable_disk) return {"disk", Verdict::ok, detail};
  const bool too_little = !facts.pool.exists && facts.pool.free_bytes < least_first_disk;
  return {
      "disk", too_little ? Verdict::failure : Verdict::warning, detail,
      fmt::format("Free at least {}, or name another --data-dir.", human_size(comfortable_disk))};
}

}  // namespace

std::set<std::string> needed_programs() {
  std::set<std::string> names;
  for (const auto& program : programs) names.insert(program.name);
  return names;
}

Findings judge_readiness(const Readiness& facts) {
  Findings findings = {judge_backend(facts),  judge_server(facts),      judge_settings(facts),
                       judge_kvm(facts),      judge_firecracker(facts), judge_kernel(facts),
                       judge_cgroups(facts),  judge_network(facts),     judge_pool(facts),
                       judge_programs(facts), judge_memory(facts),      judge_disk(facts)};
  // A server that is ready proves that sandboxes run, whatever its next start would meet.
  for (auto& finding : findings) {
    if (facts.server) finding.verdict = std::min(finding.verdict, Verdict::warning);
  }
  return findings;
}

}  // namespace airlock::cli
