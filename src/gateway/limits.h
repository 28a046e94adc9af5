#pragma once

#include "base/clock.h"
#include "base/units.h"

// What one guest may ask of its gateway. docs/network.md lists them.
namespace airlock::gateway {

inline constexpr size_t max_connections = 1024;
inline constexpr size_t max_udp_flows = 512;
inline constexpr size_t max_lookups = 128;  // Forwarded at once.
inline constexpr size_t max_streams = 128;  // On one HTTP/2 connection.
inline constexpr size_t max_head_bytes = 64 * KiB;
inline constexpr size_t max_bytes_held = 64 * MiB;

inline constexpr size_t max_allowed_names = 16384;
inline constexpr size_t max_refused_names = 1024;
inline constexpr size_t max_certificates = 256;
inline constexpr size_t max_open_loans =
    32;  // Requests for secrets that control has yet to answer.

// A second's worth may come at once.
inline constexpr double connections_per_second = 2000;
inline constexpr double datagrams_per_second = 50'000;
inline constexpr double lookups_per_second = 1000;
inline constexpr double certificates_per_second = 50;

// Distinct lines in one report to the node. Apart, so that neither kind can crowd out the other.
inline constexpr size_t max_allowed_decisions = 500;
inline constexpr size_t max_refused_decisions = 200;
inline constexpr Duration report_interval = 500ms;

inline constexpr Duration opening_time = 60s;  // For a guest's first words.
inline constexpr Duration sniffing_time = 1s;  // The same, if only to explain a refusal.
inline constexpr Duration dialling_time = 20s;
inline constexpr Duration borrowing_time = 15s;
inline constexpr Duration linger_time = 10s;
inline constexpr Duration idle_time = 1h;  // Between requests.
inline constexpr Duration udp_idle_time = 2min;

}  // namespace airlock::gateway
