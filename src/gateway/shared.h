#pragma once

#include "gateway/certifier.h"
#include "gateway/decision_log.h"
#include "gateway/dns/name_table.h"
#include "gateway/dns/real_names.h"
#include "gateway/dns/resolver.h"
#include "gateway/limits.h"
#include "gateway/pace.h"
#include "gateway/secrets/borrower.h"

namespace airlock::gateway {

// What all of a guest's traffic shares.
struct Shared {
  // 198.18.0.0/15 is set aside for benchmarks, so no real host has one of these.
  static constexpr uint32_t allowed_range = 0xc612'0000;
  static constexpr uint32_t refused_range = 0xc613'0000;

  explicit Shared(Fd names) : allowed_names(allowed_range, max_allowed_names, std::move(names)) {}

  // What the guest means by an address: the name that it was given for, or else itself.
  egress::Destination destination_of(const Endpoint& dialled, egress::Transport transport) const {
    auto name = allowed_names.name_at(dialled.address);
    if (!name) name = refused_names.name_at(dialled.address);
    return real_names.by_name_if_ruled(
        rights, {name ? egress::Host(*name) : dialled.address, dialled.port, transport});
  }

  void record(const egress::Destination& destination, std::string_view protocol,
              std::string_view reason, std::string_view method = "", std::string_view path = "") {
    log.add({.allowed = reason == "allowed",
             .protocol = std::string(protocol),
             .host = to_string(destination.host),
             .port = destination.port,
             .method = std::string(method),
             .path = std::string(path),
             .reason = std::string(lapsed && reason != "allowed" ? "lease-expired" : reason)});
  }

  egress::Rights rights;
  bool lapsed = false;  // The node's lease has, and so there are no rights.
  std::vector<egress::Cidr> allow_private;

  // Apart, so that a flood of refused names cannot push an allowed one out.
  dns::NameTable allowed_names;
  dns::NameTable refused_names{refused_range, max_refused_names};
  dns::RealNames real_names;
  dns::Resolver resolver;
  Certifier certifier;
  Borrower borrower;
  DecisionLog log;

  Pace from_guest;
  Pace to_guest;
  Pace lookup_pace{lookups_per_second};
  size_t lookups = 0;
  size_t bytes_held = 0;
};

}  // namespace airlock::gateway
