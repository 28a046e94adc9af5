#include "base/clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "base/text.h"

namespace airlock {
namespace {

using std::chrono::milliseconds;

std::atomic<double> timeout_scale = 1.0;

// Takes ".123456" off the front of the text.
milliseconds take_fraction(std::string_view& text) {
  if (!text.starts_with('.')) return 0ms;
  const size_t end = std::min(text.find_first_not_of("0123456789", 1), text.size());
  std::string digits(text.substr(1, end - 1));
  text.remove_prefix(end);
  digits.resize(3, '0');
  return milliseconds(parse_integer<int>(digits).value_or(0));
}

std::optional<std::chrono::minutes> parse_offset(std::string_view text) {
  if (text == "Z" || text == "z") return 0min;
  if (text.size() != 6 || text[3] != ':' || (text[0] != '+' && text[0] != '-')) return {};
  const auto hours = parse_integer<uint8_t>(text.substr(1, 2));
  const auto minutes = parse_integer<uint8_t>(text.substr(4, 2));
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return {};
  return std::chrono::minutes(*hours * 60 + *minutes) * (text[0] == '-' ? -1 : 1);
}

}  // namespace

Deadline patient_deadline(Duration wait) {
  return deadline_in(std::chrono::duration_cast<Duration>(wait * timeout_scale.load()));
}

void set_timeout_scale(double scale) { timeout_scale = scale; }

WallTime wall_now() { return std::chrono::floor<milliseconds>(std::chrono::system_clock::now()); }

std::string to_rfc3339(WallTime time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const time_t since_epoch = seconds.time_since_epoch().count();
  tm utc{};
  gmtime_r(&since_epoch, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     (time - seconds).count());
}

std::optional<WallTime> parse_rfc3339(std::string_view text) {
  const std::string terminated(text);
  tm utc{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &utc);
  if (rest == nullptr) return {};
  text.remove_prefix(rest - terminated.c_str());
  const auto fraction = take_fraction(text);
  const auto offset = parse_offset(text);
  const auto date = std::chrono::year(utc.tm_year + 1900) / (utc.tm_mon + 1) / utc.tm_mday;
  if (!offset || !date.ok()) return {};
  return from_unix_ms(int64_t{timegm(&utc)} * 1000) + fraction - *offset;
}

}  // namespace airlock
