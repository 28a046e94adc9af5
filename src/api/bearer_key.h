#pragma once

#include "base/text.h"
#include "net/message.h"

namespace airlock::api {

// For the routes whose clients may be unable to send X-API-KEY. Empty if neither header has a key.
inline std::string api_or_bearer_key(const net::Headers& headers) {
  if (const auto key = headers.get("X-API-KEY")) return std::string(*key);
  constexpr std::string_view scheme = "Bearer ";
  const auto value = headers.get("Authorization").value_or("");
  if (!net::equals_ignoring_case(value.substr(0, scheme.size()), scheme)) return "";
  return std::string(trim(value.substr(scheme.size())));
}

}  // namespace airlock::api
