#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "base/units.h"
#include "model/secrets/grants.h"

// What a browser's driver answers. It shares a VM with the pages, so it is not trusted: only what
// has a known name and type passes, and no failure has Code::internal, which would be logged.
namespace airlock::api::browser {

inline constexpr size_t max_reply_bytes = 16 * MiB;

// A refusal comes back as a failure.
Result<json::object> parse_reply(std::string_view line);

// Where the browser is now and, after a read, what the page holds.
Result<json::object> page_in(const json::object& reply);

Result<std::string> png_in(const json::object& reply);

// The field that a fill is meant for.
struct Aim {
  std::string handle;
  std::string origin;  // Of its own frame, or "null".
  Field field = Field::other;
};

Result<Aim> aim_in(const json::object& reply);

}  // namespace airlock::api::browser
