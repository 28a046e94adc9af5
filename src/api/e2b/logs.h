#pragma once

#include <string>
#include <vector>

#include "api/limits.h"
#include "base/json.h"
#include "channel/guest.pb.h"
#include "model/sandbox.h"
#include "model/templates/build.h"
#include "net/message.h"

namespace airlock::api {

struct LogEntry {
  WallTime at;
  LogLevel level = LogLevel::info;
  std::string_view logger;  // "lifecycle" if the host wrote it, "guest" if the guest did.
  std::string message;
};

struct LogQuery {
  std::optional<WallTime> from;
  bool backward = false;
  size_t limit = max_log_entries;
  LogLevel least_level = LogLevel::debug;
  std::string search;
};

// `cursor` is the name of the parameter that says where to begin.
Result<LogQuery> parse_log_query(const net::Query& query, std::string_view cursor);

// Oldest first.
std::vector<LogEntry> merge_logs(const std::vector<SandboxEvent>& events, const pb::Log& guest_log);
std::vector<LogEntry> select_logs(std::vector<LogEntry> entries, const LogQuery& query);

json::object logs_json_v1(const std::vector<LogEntry>& entries);
json::object logs_json_v2(const std::vector<LogEntry>& entries);

}  // namespace airlock::api
