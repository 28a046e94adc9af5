#include "model/machine.h"

namespace airlock {

std::string_view to_string(Backend backend) {
  switch (backend) {
    case Backend::firecracker: return "firecracker";
    case Backend::qemu_kvm: return "qemu-kvm";
    case Backend::qemu_emulated: return "qemu-emulated";
  }
  return "";
}

std::optional<Backend> parse_backend(std::string_view name) {
  for (const auto backend : {Backend::firecracker, Backend::qemu_kvm, Backend::qemu_emulated}) {
    if (to_string(backend) == name) return backend;
  }
  return std::nullopt;
}

std::string_view isolation_of(Backend backend) {
  return backend == Backend::qemu_emulated ? "emulated" : "hardware";
}

}  // namespace airlock
