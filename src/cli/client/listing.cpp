#include "cli/client/listing.h"

#include "base/text.h"
#include "cli/client/output.h"

namespace airlock::cli {
namespace {

// A sandbox with no deadline lists one that is centuries away.
constexpr auto longest_real_deadline = std::chrono::years(10);

}  // namespace

std::string time_of(const json::value& item, std::string_view field) {
  const auto time = parse_rfc3339(text_of(item, field));
  if (!time) return text_of(item, field);
  if (*time == WallTime()) return "";  // It never happened, as for a built-in template.
  if (*time > wall_now() + longest_real_deadline) return "never";
  return to_rfc3339(*time).substr(0, 19) + "Z";
}

std::string list_of(const json::value& item, std::string_view field) {
  return item.is_object() ? join(Fields(item.get_object()).strings(field), ",") : "";
}

std::string mebibytes_of(const json::value& item, std::string_view field) {
  return human_size(parse_integer<uint64_t>(text_of(item, field)).value_or(0) * MiB);
}

Result<int> print_items(const json::array& items, const std::vector<Column>& columns,
                        Format format) {
  if (format == Format::json) return print(json::serialize(items) + "\n");
  std::vector<Row> rows(1);
  for (const Column& column : columns) rows.back().push_back(column.title);
  for (const auto& item : items) {
    rows.emplace_back();
    for (const Column& column : columns) rows.back().push_back(column.format(item, column.field));
  }
  return print(format_table(std::move(rows)));
}

Task<Result<int>> print_listing(Result<Remote> server, std::string target,
                                std::vector<Column> columns, Format format) {
  CO_TRY(server);
  CO_TRY_LET(items, co_await server->list(target));
  co_return print_items(items, columns, format);
}

}  // namespace airlock::cli
