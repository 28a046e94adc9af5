#pragma once

// What airlock-gateway finds open when it starts. Its own network namespace is the host's.
namespace airlock::supervisor::gateway_fd {

// A listening Unix stream socket. The node connects to it, and so does each later server.
inline constexpr int control = 3;

// These three are of the sandbox's namespace. All of the guest's TCP arrives on the listener, with
// its destination as the local address; all of its UDP on the next, with IP_RECVORIGDSTADDR.
inline constexpr int tcp = 4;
inline constexpr int udp = 5;
inline constexpr int raw = 6;  // IPPROTO_RAW, to send UDP and ICMP to the guest from any address.

// The file `names` of the VM's folder, to read and write: which made-up address is which name.
inline constexpr int names = 7;

}  // namespace airlock::supervisor::gateway_fd
