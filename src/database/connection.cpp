#include "database/connection.h"

namespace airlock::database {

int64_t Row::integer(size_t column) const {
  const auto* value = std::get_if<int64_t>(&columns[column]);
  return value != nullptr ? *value : 0;
}

std::string Row::text(size_t column) const {
  const auto* value = std::get_if<std::string>(&columns[column]);
  return value != nullptr ? *value : "";
}

std::optional<WallTime> Row::optional_time(size_t column) const {
  if (std::holds_alternative<Null>(columns[column])) return std::nullopt;
  return time(column);
}

Result<void> Connection::execute(std::string_view sql, const std::vector<Value>& arguments) {
  TRY(query(sql, arguments));
  return ok();
}

}  // namespace airlock::database
