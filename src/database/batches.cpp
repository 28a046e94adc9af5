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
    std::string places = "$1";
    for (size_t last = 2; last <= arguments.size(); ++last) places += fmt::format(", ${}", last);
    TRY_LET(rows, db.query(std::string(sql).replace(sql.find("..."), 3, places), arguments));
    std::ranges::move(rows, std::back_inserter(all));
  }
  return all;
}

}  // namespace airlock::database
