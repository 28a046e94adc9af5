#include "model/templates/build.h"

namespace airlock {

BuildId generate_build_id() {
  std::string digits = to_hex(random_bytes(16));
  // The version and the variant of a random UUID.
  digits[12] = '4';
  digits[16] = '8';
  return *BuildId::parse(digits);
}

std::string as_uuid(const BuildId& id) {
  std::string text = id.str();
  for (const size_t at : {8, 13, 18, 23}) text.insert(std::min(at, text.size()), "-");
  return text;
}

std::optional<BuildId> parse_uuid(std::string_view text) {
  std::string digits = to_lower(text);
  std::erase(digits, '-');
  auto id = BuildId::parse(digits);
  if (!id || digits.size() != 32 || as_uuid(*id) != to_lower(text)) return std::nullopt;
  return std::move(*id);
}

}  // namespace airlock
