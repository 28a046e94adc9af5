#pragma once

#include <string>
#include <vector>

#include "supervisor/machine.h"

namespace airlock::supervisor {

// QEMU inherits its listening sockets, so that they take connections before it has started.
inline constexpr int qemu_control_fd = 3;
inline constexpr int qemu_channel_fd = 4;
inline constexpr int qemu_tap_fd = 5;

std::vector<std::string> qemu_command(const Machine& machine, DiskRate rate, const JailView& view);

}  // namespace airlock::supervisor
