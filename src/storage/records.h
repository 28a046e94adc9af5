#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/checkpoint.h"
#include "supervisor/machine.h"

// The small files that say what a folder of the pool holds. docs/storage.md specifies them.
namespace airlock::storage {

struct Tenant {
  SandboxId sandbox;
  Epoch epoch = 0;
};

struct VmRecord {
  supervisor::Machine machine;
  std::optional<Tenant> tenant;      // A warm VM has none, nor has one that builds a template.
  std::optional<CheckpointId> root;  // As in a Manifest.
};

// What a checkpoint needs in order to be restored.
struct Manifest {
  Backend backend = Backend::qemu_emulated;
  RuntimeId runtime;
  Shape shape;
  int64_t machine_version = supervisor::machine_version;
  std::string cpu;
  Contents contents = Contents::full;
  std::optional<SandboxId> sandbox;    // That it was taken of. A built-in template has none.
  std::optional<CheckpointId> parent;  // The one that it is likeliest to share blocks with.
  std::optional<CheckpointId> root;    // The built-in template that it descends from.
};

std::string serialize(const VmRecord& record);
std::string serialize(const Manifest& manifest);

// One written by a later release is Code::unsupported.
Result<VmRecord> parse_vm_record(const VmId& id, std::string_view text);
Result<Manifest> parse_manifest(std::string_view text);

}  // namespace airlock::storage
