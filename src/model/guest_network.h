#pragma once

#include <array>
#include <cstdint>

// Every guest has the same addresses, in a namespace of its own, so that checkpoints can hold them.
namespace airlock::guest_network {

inline constexpr uint32_t guest_address = 0xa9fe0015;    // 169.254.0.21
inline constexpr uint32_t gateway_address = 0xa9fe0016;  // 169.254.0.22
inline constexpr int prefix_bits = 30;
inline constexpr auto guest_mac = "02:a1:00:00:00:21";
inline constexpr std::array<uint8_t, 6> gateway_mac = {0x02, 0xa1, 0x00, 0x00, 0x00, 0x22};
inline constexpr auto tap_name = "tap0";

// Where the guest listens for the host, on Firecracker.
inline constexpr uint32_t vsock_port = 1024;

}  // namespace airlock::guest_network
