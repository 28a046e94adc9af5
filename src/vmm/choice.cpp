#include "vmm/choice.h"

#include <cstdlib>

#include "base/digest.h"
#include "base/file.h"
#include "base/program.h"
#include "base/units.h"

namespace airlock::vmm {
namespace {

// A field of the first processor.
std::string cpu_field(std::string_view name) {
  static const std::string cpuinfo = read_file("/proc/cpuinfo", 16 * MiB).value_or("");
  for (const auto line : split(cpuinfo, '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trim(line.substr(0, colon)) == name) {
      return std::string(trim(line.substr(colon + 1)));
    }
  }
  return "";
}

// Some hosts have a /dev/kvm that opens but cannot run a guest, so the flag is asked for too.
Result<void> examine_kvm() {
  const auto flags = " " + cpu_field("flags") + " ";
  if (flags.find(" vmx ") == std::string::npos && flags.find(" svm ") == std::string::npos) {
    return fail(Code::unsupported, "the CPU shows no vmx or svm flag");
  }
  if (!exists("/dev/kvm")) return fail(Code::unsupported, "there is no /dev/kvm");
  return {};
}

Result<Firecracker> examine_firecracker(const std::string& folder) {
  if (!exists(folder + "/jailer")) return fail(Code::not_found, "there is no {}/jailer", folder);
  TRY_LET(printed, run_program({folder + "/firecracker", "--version"}, patient_deadline(10s)));
  TRY_LET(version, parse_firecracker_version(printed));
  TRY_LET(program, read_file(folder + "/firecracker", 1 * GiB));
  return Firecracker{folder, version, program.find("GLIBC_") != std::string::npos};
}

Result<Firecracker> find_firecracker(const Settings& settings) {
  if (!settings.firecracker_folder.empty()) return examine_firecracker(settings.firecracker_folder);
  for (const std::string folder :
       {"/usr/local/lib/airlock/firecracker", "/usr/local/bin", "/usr/bin"}) {
    if (exists(folder + "/firecracker")) return examine_firecracker(folder);
  }
  return fail(Code::not_found, "Firecracker is not installed");
}

}  // namespace

HostFacts examine_host(const Settings& settings) {
  return {examine_kvm(), find_firecracker(settings)};
}

Result<std::vector<BackendChoice>> rank_backends(const HostFacts& facts, const Settings& settings) {
  const bool firecracker_only = settings.vmm == VmmPreference::firecracker;
  if (!facts.kvm) {
    const auto why = "KVM is not usable: " + facts.kvm.error().message;
    if (firecracker_only) return fail(Code::unsupported, "Firecracker needs KVM, and {}", why);
    if (settings.require_kvm) return fail(Code::unsupported, "require_kvm is set, and {}", why);
    return std::vector<BackendChoice>{{Backend::qemu_emulated, why}};
  }
  if (firecracker_only && !facts.firecracker)
    return wrap(facts.firecracker.error(), "vmm is firecracker");

  std::vector<BackendChoice> ranked;
  if (settings.vmm == VmmPreference::qemu) {
    ranked.push_back({Backend::qemu_kvm, "KVM works, and vmm is set to qemu"});
  } else if (!facts.firecracker) {
    ranked.push_back({Backend::qemu_kvm, "KVM works, but " + facts.firecracker.error().message});
  } else {
    ranked.push_back(
        {Backend::firecracker,
         fmt::format("KVM works, and Firecracker {} is installed{}", facts.firecracker->version,
                     facts.firecracker->is_glibc_build
                         ? " (a glibc build, which has no seccomp policy of its own)"
                         : "")});
    if (firecracker_only) return ranked;
    ranked.push_back({Backend::qemu_kvm, "KVM works, but Firecracker does not"});
  }
  if (!settings.require_kvm) ranked.push_back({Backend::qemu_emulated, "KVM cannot run a guest"});
  return ranked;
}

Result<std::string> parse_firecracker_version(std::string_view printed) {
  constexpr std::string_view prefix = "Firecracker v";
  const auto line = trim(split(printed, '\n')[0]);
  const auto version = line.substr(std::min(prefix.size(), line.size()));
  const auto parts = split(version, '.');
  const auto major = parse_integer<int>(parts[0]);
  const auto minor = parts.size() > 1 ? parse_integer<int>(parts[1]) : std::nullopt;
  if (!line.starts_with(prefix) || !major || !minor) {
    return fail(Code::unsupported, "`firecracker --version` printed \"{}\"", printable(line, 80));
  }
  if (std::pair(*major, *minor) < std::pair(1, 17)) {
    return fail(Code::unsupported, "Firecracker {} is older than 1.17", printable(version, 40));
  }
  return printable(version, 40);
}

std::string cpu_signature() {
  return fmt::format("{} {}/{}/{} {} {}", cpu_field("vendor_id"), cpu_field("cpu family"),
                     cpu_field("model"), cpu_field("stepping"), cpu_field("model name"),
                     to_hex(sha256(cpu_field("flags"))).substr(0, 12));
}

}  // namespace airlock::vmm
