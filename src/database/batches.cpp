#include "database/batches.h"

#include <algorithm>
#include <bit>

namespace airlock::database {
namespace {

constexpr size_t keys_per_query = 128;

}  // namespace

Result<Rows> query_each(Connection& db, std::string_view sql,
                        const std::vector<std::string>& keys) {
  Rows all;
  for (std::span rest(keys); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), keys_per_query));
    rest = rest.subspan(some.size());
    std::vector<Value> arguments(some.begin(), some.end());
    // Each length is a statement of its own, which stays prepared.
    arguments.resize(std::bit_ceil(some.size()), some.back());
    std::string text = fmt::format("{} IN ($1", sql);
    for (size_t number = 2; number <= arguments.size(); ++number)
      text += fmt::format(", ${}", number);
    TRY_LET(rows, db.query(text + ")", arguments));
    std::ranges::move(rows, std::back_inserter(all));
  }
  return all;
}

}  // namespace airlock::database
