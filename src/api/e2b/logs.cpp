#include "api/e2b/logs.h"

#include <algorithm>

#include "api/e2b/envd_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

json::array entries_json(const std::vector<LogEntry>& entries) {
  json::array list;
  for (const auto& entry : entries) {
    list.push_back(json::object{{"timestamp", to_rfc3339(entry.at)},
                                {"level", to_string(entry.level)},
                                {"message", entry.message},
                                {"fields", json::object{{"logger", entry.logger}}}});
  }
  return list;
}

}  // namespace

Result<LogQuery> parse_log_query(const net::Query& query, std::string_view cursor) {
  TRY_LET(from, query_integer(query, cursor, 0));
  TRY_LET(limit, query_integer(query, "limit", 0, max_log_entries));
  TRY_LET(direction, query_choice(query, "direction", {"forward", "backward"}));
  TRY_LET(level, query_choice(query, "level", {log_level_names.begin(), log_level_names.end()}));
  return LogQuery{.from = from ? std::optional(from_unix_ms(*from)) : std::nullopt,
                  .backward = direction == 1U,
                  .limit = static_cast<size_t>(limit.value_or(max_log_entries)),
                  .least_level = static_cast<LogLevel>(level.value_or(0)),
                  .search = std::string(query.get("search").value_or(""))};
}

std::vector<LogEntry> merge_logs(const std::vector<SandboxEvent>& events,
                                 const pb::Log& guest_log) {
  std::multimap<WallTime, LogEntry> by_time;  // Entries of one time keep their order.
  const auto add = [&](WallTime at, LogLevel level, const char* logger, std::string_view message) {
    by_time.emplace(at, LogEntry{at, level, logger, printable(message)});
  };
  for (const auto& event : events) add(event.at, LogLevel::info, "lifecycle", event.message);
  for (const auto& line : guest_log.lines()) {
    add(guest_time(line.unix_ms()), line.warning() ? LogLevel::warn : LogLevel::info, "guest",
        line.message());
  }
  std::vector<LogEntry> entries;
  entries.reserve(by_time.size());
  for (auto& [at, entry] : by_time) entries.push_back(std::move(entry));
  return entries;
}

std::vector<LogEntry> select_logs(std::vector<LogEntry> entries, const LogQuery& query) {
  std::erase_if(entries, [&](const LogEntry& entry) {
    const bool passed =
        query.from && (query.backward ? entry.at > *query.from : entry.at < *query.from);
    return passed || entry.level < query.least_level ||
           entry.message.find(query.search) == std::string::npos;
  });
  if (query.backward) std::ranges::reverse(entries);
  entries.resize(std::min(entries.size(), query.limit));
  return entries;
}

json::object logs_json_v1(const std::vector<LogEntry>& entries) {
  json::array lines;
  for (const auto& entry : entries) {
    const json::object line = {
        {"level", to_string(entry.level)}, {"logger", entry.logger}, {"message", entry.message}};
    lines.push_back(
        json::object{{"timestamp", to_rfc3339(entry.at)}, {"line", json::serialize(line)}});
  }
  return {{"logs", std::move(lines)}, {"logEntries", entries_json(entries)}};
}

json::object logs_json_v2(const std::vector<LogEntry>& entries) {
  return {{"logs", entries_json(entries)}};
}

}  // namespace airlock::api
