#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/machine.h"
#include "model/settings.h"

// The machine that a VMM is asked to be, and what it finds in its jail.
namespace airlock::supervisor {

// Devices and kernel arguments are frozen into checkpoints. Raise this when they change, and keep
// building the earlier machines for the checkpoints that were taken of them.
inline constexpr int64_t machine_version = 3;
inline constexpr int64_t oldest_machine_version = 2;

inline bool is_known_machine_version(int64_t version) {
  return version >= oldest_machine_version && version <= machine_version;
}

struct Machine {
  VmId id;
  Backend backend = Backend::qemu_emulated;
  RuntimeId runtime;
  Shape shape;
  std::optional<CheckpointId> origin;  // What it is restored from; without one it boots.
  int64_t version = machine_version;   // Its origin's, if it has one.
};

// QEMU does its disk I/O on up to 64 threads.
inline uint32_t max_threads(Shape shape) { return shape.vcpus + 96; }

// The files of a VM's own folder, and of a checkpoint's.
inline constexpr std::string_view disk_file = "disk";
inline constexpr std::string_view memory_file = "memory";
inline constexpr std::string_view state_file = "state";

// Folders as a jailed VMM sees them.
struct JailView {
  std::string guest = "/guest";        // vmlinux, initramfs and modules.img; read-only.
  std::string own = "/vm";             // It can write to the files there, but make none.
  std::string origin = "/checkpoint";  // Read-only.
  std::string qemu = "/usr";
};

enum class Door : uint8_t { control, channel };

// The socket's name, in the root of the jail.
std::string socket_name(Door door);

std::string kernel_arguments(Backend backend);

}  // namespace airlock::supervisor
