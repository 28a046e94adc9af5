#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/machine.h"
#include "model/settings.h"

namespace airlock::vmm {

struct Firecracker {
  std::string folder;  // Holds `firecracker` and `jailer`.
  std::string version;
  bool is_glibc_build = false;  // Only builds for musl have a seccomp policy.
};

// Each error says why the host lacks the thing.
struct HostFacts {
  Result<void> kvm;
  Result<Firecracker> firecracker;
};

// Blocks. It starts no guest, so KVM has yet to prove itself by a boot.
HostFacts examine_host(const Settings& settings);

// The backends to try, best first. The first that boots the base template is used.
Result<std::vector<BackendChoice>> rank_backends(const HostFacts& facts, const Settings& settings);

// From what `firecracker --version` prints. Releases before 1.17 can hang vsock after a restore.
Result<std::string> parse_firecracker_version(std::string_view printed);

// A checkpoint can be restored only where this is the same.
std::string cpu_signature();

}  // namespace airlock::vmm
