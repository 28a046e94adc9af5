#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/ids.h"

namespace airlock {

struct Shape {
  uint32_t vcpus = 1;
  uint32_t memory_mib = 0;
  uint32_t disk_mib = 0;
  bool operator==(const Shape&) const = default;
};

enum class Backend { firecracker, qemu_kvm, qemu_emulated };

// "firecracker", "qemu-kvm", "qemu-emulated": as stored, and as the API shows them.
std::string_view to_string(Backend backend);
std::optional<Backend> parse_backend(std::string_view name);

// "hardware" or "emulated"
std::string_view isolation_of(Backend backend);

struct BackendChoice {
  Backend backend = Backend::qemu_emulated;
  std::string reason;
};

}  // namespace airlock
