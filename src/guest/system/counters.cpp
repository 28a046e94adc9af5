#include "guest/system/counters.h"

#include "base/text.h"

namespace airlock::guest {

std::optional<uint64_t> find_counter(std::string_view text, std::string_view name) {
  for (const auto line : split(text, '\n')) {
    if (!line.starts_with(name) || !line.substr(name.size()).starts_with(' ')) continue;
    const auto rest = trim(line.substr(name.size()));
    return parse_integer<uint64_t>(rest.substr(0, rest.find(' ')));
  }
  return std::nullopt;
}

}  // namespace airlock::guest
