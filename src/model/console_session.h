#pragma once

#include <string_view>

#include "model/account.h"

// Signing in to the console: a key makes a link, which is traded once for a session, whose token
// then stands in for a key of the project. Both end with the key that made them.
namespace airlock {

inline constexpr std::chrono::seconds console_link_time = 5min;
inline constexpr std::chrono::seconds console_session_time = 12h;
// Of one project, links included.
inline constexpr int64_t max_console_sessions = 1000;

inline constexpr std::string_view console_token_prefix = "console_";

struct ConsoleSession {
  Caller caller;
  std::string project;  // Its name.
  bool is_administrators = false;
  WallTime expires_at;
};

// A link's or a session's. This is the only time that it is known.
struct ConsoleToken {
  std::string token;
  WallTime expires_at;
};

}  // namespace airlock
