#include "cli/doctor/production.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::cli {
namespace {

constexpr uint32_t default_min_timer_period_us = 200;

// The rest of the first line that starts with `key`, after its colon.
std::string value_in(std::string_view cpuinfo, std::string_view key) {
  for (const auto line : split(cpuinfo, '\n')) {
    if (line.starts_with(key)) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

std::string status_of(const KernelFacts& facts, const std::string& vulnerability) {
  const auto found = facts.vulnerabilities.find(vulnerability);
  return found == facts.vulnerabilities.end() ? "" : found->second;
}

Finding judge_smt(const KernelFacts& facts) {
  if (!facts.smt_active) return {"smt", Verdict::ok, "no two threads share a core"};
  return {"smt", Verdict::warning,
          "guests that share a core can spy on each other by side channels",
          "Add `nosmt` to the kernel's command line."};
}

Finding judge_ksm(const KernelFacts& facts) {
  if (!facts.ksm_running) return {"ksm", Verdict::ok, "same-page merging is off"};
  return {"ksm", Verdict::warning,
          "same-page merging lets a guest learn what others hold in memory",
          "Run `echo 2 | sudo tee /sys/kernel/mm/ksm/run`, and disable what switches it on."};
}

Finding judge_swap(const KernelFacts& facts) {
  std::vector<std::string> on_disk;
  for (const auto& device : facts.swap_devices) {
    if (!device.starts_with("/dev/zram")) on_disk.push_back(device);
  }
  if (on_disk.empty()) return {"swap", Verdict::ok, "nothing is swapped to disk"};
  return {"swap", Verdict::warning, "guests' memory can be left behind on " + join(on_disk, ", "),
          "Run `sudo swapoff -a` and take it out of /etc/fstab, unless it is encrypted."};
}

Finding judge_vulnerabilities(const KernelFacts& facts) {
  if (facts.vulnerabilities.empty()) {
    return {"cpu-flaws", Verdict::note, "the kernel does not list the CPU's vulnerabilities"};
  }
  std::vector<std::string> open;
  for (const auto& [name, status] : facts.vulnerabilities) {
    // A flaw that is only partly closed reads "Mitigation: ...; BHI: Vulnerable".
    if (to_lower(status).find("vulnerable") != std::string::npos) open.push_back(name);
  }
  if (open.empty()) return {"cpu-flaws", Verdict::ok, "each one that the kernel knows is closed"};
  return {
      "cpu-flaws", Verdict::warning, "not fully mitigated: " + join(open, ", "),
      "Update the kernel and the microcode, and do not boot with `mitigations=off`. The details "
      "are in /sys/devices/system/cpu/vulnerabilities."};
}

Finding judge_microcode(const KernelFacts& facts) {
  bool is_old = status_of(facts, "old_microcode").starts_with("Vulnerable");
  for (const auto& [name, status] : facts.vulnerabilities) {
    is_old |= to_lower(status).find("no microcode") != std::string::npos;
  }
  if (is_old) {
    return {"microcode", Verdict::warning, "a mitigation needs newer microcode than is loaded",
            facts.is_virtual ? "This host is a VM: ask its provider."
                             : "Install intel-microcode or amd64-microcode, and reboot."};
  }
  if (facts.is_virtual)
    return {"microcode", Verdict::note, "this host is a VM; its provider loads it"};
  return {"microcode", Verdict::ok,
          fmt::format("revision {} serves every mitigation", facts.microcode)};
}

Finding judge_memory_protection(const KernelFacts& facts) {
  if (facts.reports_ecc) return {"rowhammer", Verdict::ok, "the memory controller reports ECC"};
  return {"rowhammer", Verdict::note, "the kernel sees no error-correcting memory",
          "In production, use ECC memory with target row refresh."};
}

Finding judge_timer(const KernelFacts& facts) {
  const auto period = facts.min_timer_period_us.value();
  if (period > default_min_timer_period_us) {
    return {"kvm-pit", Verdict::ok,
            fmt::format("a guest's timer fires at most every {} us", period)};
  }
  return {
      "kvm-pit", Verdict::warning,
      fmt::format("a guest's timer can fire every {} us, on CPU time outside its cgroup", period),
      "Put `options kvm min_timer_period_us=500` in /etc/modprobe.d/kvm.conf, and reload kvm."};
}

// Since Linux 6.0 it is slow to move a thread between cgroups, and KVM does so for each new VM.
// Since 6.13 that thread starts in the right one.
Finding judge_vm_creation(const KernelFacts& facts) {
  const auto version = major_and_minor(facts.release);
  if (version < std::pair(6, 0) || version >= std::pair(6, 13) || facts.nx_huge_pages == "never" ||
      facts.favors_cgroup_changes) {
    return {"vm-creation", Verdict::ok, "KVM makes a VM without waiting for the cgroup lock"};
  }
  // nx_huge_pages is the mitigation of this flaw, so only an unaffected CPU can do without it.
  const bool can_drop_mitigation = status_of(facts, "itlb_multihit") == "Not affected";
  return {"vm-creation", Verdict::warning, "on this kernel each new VM waits for the cgroup lock",
          can_drop_mitigation
              ? "Put `options kvm nx_huge_pages=never` in /etc/modprobe.d/kvm.conf, and reload kvm."
              : "Run `sudo mount -o remount,favordynmods /sys/fs/cgroup`."};
}

Finding judge_console(const KernelFacts& facts) {
  if (!facts.has_serial_console || facts.console_log_level.value_or(0) <= 4) {
    return {"console", Verdict::ok, "routine kernel messages reach no serial console"};
  }
  return {"console", Verdict::warning, "kernel messages on the serial console slow every restore",
          "Add `quiet loglevel=1` to the kernel's command line."};
}

}  // namespace

std::pair<int, int> major_and_minor(std::string_view release) {
  const auto parts = split(release.substr(0, release.find_first_not_of("0123456789.")), '.');
  if (parts.size() < 2) return {};
  return {parse_integer<int>(parts[0]).value_or(0), parse_integer<int>(parts[1]).value_or(0)};
}

KernelFacts read_kernel_facts(const std::string& root) {
  const auto text_of = [&](const std::string& path) {
    return std::string(trim(read_file(root + path, 16 * MiB).value_or("")));
  };
  const auto cpuinfo = text_of("/proc/cpuinfo");
  const auto printk = text_of("/proc/sys/kernel/printk");
  const auto swaps = text_of("/proc/swaps");
  const auto consoles = "\n" + text_of("/proc/consoles");

  KernelFacts facts;
  facts.release = text_of("/proc/sys/kernel/osrelease");
  facts.is_virtual = (value_in(cpuinfo, "flags") + " ").find(" hypervisor ") != std::string::npos;
  facts.microcode = value_in(cpuinfo, "microcode");
  facts.smt_active = text_of("/sys/devices/system/cpu/smt/active") == "1";
  facts.ksm_running = text_of("/sys/kernel/mm/ksm/run") == "1";
  facts.reports_ecc = exists(root + "/sys/devices/system/edac/mc/mc0");
  facts.min_timer_period_us =
      parse_integer<uint32_t>(text_of("/sys/module/kvm/parameters/min_timer_period_us"));
  facts.nx_huge_pages = text_of("/sys/module/kvm/parameters/nx_huge_pages");
  facts.favors_cgroup_changes = text_of("/proc/mounts").find(",favordynmods") != std::string::npos;
  facts.has_serial_console = consoles.find("\nttyS") != std::string::npos;
  facts.console_log_level = parse_integer<uint32_t>(printk.substr(0, printk.find('\t')));
  for (const auto line : split(swaps, '\n')) {
    if (line.starts_with('/'))
      facts.swap_devices.emplace_back(line.substr(0, line.find_first_of(" \t")));
  }
  const std::string flaws = "/sys/devices/system/cpu/vulnerabilities/";
  for (const auto& name : list_folder(root + flaws).value_or(std::vector<std::string>())) {
    facts.vulnerabilities[name] = text_of(flaws + name);
  }
  return facts;
}

Findings judge_for_production(const KernelFacts& facts) {
  Findings findings = {judge_smt(facts),       judge_ksm(facts),
                       judge_swap(facts),      judge_vulnerabilities(facts),
                       judge_microcode(facts), judge_memory_protection(facts),
                       judge_console(facts)};
  if (facts.min_timer_period_us)
    findings.insert(findings.end(), {judge_timer(facts), judge_vm_creation(facts)});
  return findings;
}

}  // namespace airlock::cli
