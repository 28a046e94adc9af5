#pragma once

#include "api/conversation.h"
#include "base/text.h"

namespace airlock::api {

// These two are as the client reached us, through a proxy or not.
inline std::string_view scheme_of(const Conversation& client) {
  const bool is_secure =
      client.is_secure() || client.request().headers.get("X-Forwarded-Proto") == "https";
  return is_secure ? "https" : "http";
}

inline std::string origin_of(const Conversation& client) {
  const auto host = client.request().headers.get("Host").value_or("localhost");
  return fmt::format("{}://{}", scheme_of(client), to_valid_utf8(host));
}

}  // namespace airlock::api
