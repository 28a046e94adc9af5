#pragma once

#include "api/conversation.h"
#include "base/text.h"

namespace airlock::api {

// As the client reached us, through a proxy or not.
inline std::string origin_of(const Conversation& client) {
  const auto& headers = client.request().headers;
  const bool is_secure = client.is_secure() || headers.get("X-Forwarded-Proto") == "https";
  return fmt::format("{}://{}", is_secure ? "https" : "http",
                     to_valid_utf8(headers.get("Host").value_or("localhost")));
}

}  // namespace airlock::api
