#include "control/paging.h"

#include "model/limits.h"

namespace airlock::control {

Result<std::optional<database::Position>> parse_page(size_t limit, std::string_view token) {
  if (limit == 0 || limit > max_sandboxes_per_page) {
    return fail(Code::invalid_argument, "limit must be from 1 to {}", max_sandboxes_per_page);
  }
  if (token.empty()) return std::nullopt;
  const auto parts = split(token, '-');
  const auto time = parse_integer<int64_t>(parts.front());
  const auto id = SandboxId::parse(parts.back());
  if (parts.size() != 2 || !time || !id) {
    return fail(Code::invalid_argument, "nextToken is not one that a listing gave");
  }
  return database::Position{from_unix_ms(*time), id->str()};
}

std::string page_token(const database::Position& last) {
  return fmt::format("{}-{}", unix_ms(last.time), last.id);
}

}  // namespace airlock::control
