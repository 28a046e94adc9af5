#pragma once

#include <vector>

#include "net/message.h"

// Where a call to the transit engine of Vault or OpenBao goes, and what its answer means. No I/O.
namespace airlock::vault {

// Given a missing key, encrypt makes one of the type that it is told, which would undo a deletion.
// No key can have this type, and for a key that exists the type is not read.
inline constexpr std::string_view impossible_key_type = "airlock-makes-no-keys";

// `key` is MOUNT/NAME, or NAME under "transit".
Result<std::string> transit_target(std::string_view key, std::string_view action);

enum class Meaning { outage, revoked, revoked_if_login_is_good };

struct Refusal {
  Meaning meaning = Meaning::outage;
  std::string why;  // Holds none of `secrets`.
};

Refusal read_transit_refusal(const net::Response& response,
                             const std::vector<std::string>& secrets);

// From the answer to auth/token/lookup-self.
bool shows_good_login(const net::Response& response);

}  // namespace airlock::vault
