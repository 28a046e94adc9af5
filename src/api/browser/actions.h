#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/json.h"
#include "base/units.h"

// What a caller may ask of a browser, and how that is put to its driver in templates/browser/.
namespace airlock::api::browser {

inline constexpr size_t max_request_bytes = 512 * KiB;
inline constexpr size_t max_url_bytes = 8 * KiB;
inline constexpr size_t max_typed_bytes = 64 * KiB;
// Of a ref, a selector or an option.
inline constexpr size_t max_phrase_bytes = 1 * KiB;
inline constexpr int64_t max_scroll_pixels = 100'000;
inline constexpr std::chrono::seconds default_load_time = 60s;
inline constexpr std::chrono::seconds max_load_time = 5min;

enum class Verb { navigate, back, read, screenshot, click, type, select, scroll, fill };

struct Element {
  enum class By { ref, selector };

  By by = By::ref;
  std::string text;
};

// What does not apply to the verb is empty.
struct Action {
  Verb verb = Verb::read;
  std::optional<Element> element;
  std::string url;
  std::optional<std::string> text;
  std::optional<std::string> key;
  std::string option;
  int64_t right = 0;
  int64_t down = 0;
  std::string secret;  // Its name.
  bool accepts_dialogs = false;
  std::chrono::seconds load_time = default_load_time;
};

Result<Verb> parse_verb(std::string_view name);
Result<Action> parse_action(Verb verb, const json::object& body);

// A fill takes two calls. This is its first, which asks where the field is and holds no value.
json::object call_for(const Action& action);
json::object call_to_fill(const Action& action, std::string_view handle, std::string_view value);

}  // namespace airlock::api::browser
