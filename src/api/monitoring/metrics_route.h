#pragma once

#include "api/conversation.h"

namespace airlock::control {
class Control;
}

namespace airlock::api {

inline constexpr std::string_view metrics_path = "/airlock/v1/metrics";

// It takes any API key, also as a bearer token, which is all that most scrapers can send.
Task<void> serve_metrics(control::Control& control, Conversation& client);

}  // namespace airlock::api
