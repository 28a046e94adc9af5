#pragma once

#include "net/message.h"

namespace airlock::api {

inline constexpr std::string_view openapi_path = "/airlock/v1/openapi.json";

// It takes no key.
net::Response openapi_response(const net::RequestHead& request);

}  // namespace airlock::api
