#include "api/e2b/envd_json.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "base/units.h"

namespace airlock::api {
namespace {

// Protobuf's JSON leaves out what is empty.
void add_text(json::object& object, std::string_view name, std::string_view bytes) {
  if (!bytes.empty()) object[name] = to_valid_utf8(bytes);
}

std::string status_text(const pb::ProcessEnded& ended) {
  if (ended.signal() == 0) return fmt::format("exit status {}", ended.exit_code());
  const char* name = sigdescr_np(ended.signal());
  return "signal: " + (name != nullptr ? to_lower(name) : std::to_string(ended.signal()));
}

std::string permissions_text(const pb::Entry& entry) {
  if (entry.is_symlink()) return "Lrwxrwxrwx";
  std::string text = entry.type() == pb::Entry::FOLDER ? "drwxrwxrwx" : "-rwxrwxrwx";
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((entry.mode() >> bit & 1) == 0) text[9 - bit] = '-';
  }
  return text;
}

std::string_view type_name(pb::Entry::Type type) {
  switch (type) {
    case pb::Entry::FILE: return "FILE_TYPE_FILE";
    case pb::Entry::FOLDER: return "FILE_TYPE_DIRECTORY";
    case pb::Entry::SYMLINK: return "FILE_TYPE_SYMLINK";
    default: return "";
  }
}

std::string_view type_name(pb::FileEvents::Type type) {
  switch (type) {
    case pb::FileEvents::CREATE: return "EVENT_TYPE_CREATE";
    case pb::FileEvents::WRITE: return "EVENT_TYPE_WRITE";
    case pb::FileEvents::REMOVE: return "EVENT_TYPE_REMOVE";
    case pb::FileEvents::RENAME: return "EVENT_TYPE_RENAME";
    case pb::FileEvents::CHMOD: return "EVENT_TYPE_CHMOD";
    default: return "";
  }
}

json::object named_json(const pb::Entry& entry) {
  json::object object = {{"name", to_valid_utf8(last_name_of(entry.path()))},
                         {"path", to_valid_utf8(entry.path())}};
  if (!entry.metadata().empty()) object["metadata"] = pairs_json(entry.metadata());
  return object;
}

double cpu_percent(const pb::Metrics::Sample& sample) {
  const double percent = sample.cpu_used_percent();
  return std::isnan(percent) ? 0 : std::round(std::clamp(percent, 0.0, 100.0) * 100) / 100;
}

}  // namespace

WallTime guest_time(int64_t unix_ms) {
  constexpr int64_t start_of_9999 = 253'370'764'800'000;
  return from_unix_ms(std::clamp<int64_t>(unix_ms, 0, start_of_9999));
}

std::string_view last_name_of(std::string_view path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

json::object pairs_json(const google::protobuf::RepeatedPtrField<pb::Pair>& pairs) {
  json::object object;
  for (const auto& pair : pairs) object[to_valid_utf8(pair.name())] = to_valid_utf8(pair.value());
  return object;
}

json::object process_json(const pb::Process& process) {
  const auto& command = process.command();
  json::array arguments;
  for (const auto& argument : command.arguments()) arguments.emplace_back(to_valid_utf8(argument));
  json::object config = {{"cmd", to_valid_utf8(command.program())},
                         {"args", std::move(arguments)},
                         {"envs", pairs_json(command.environment())}};
  add_text(config, "cwd", command.folder());
  json::object object = {{"pid", process.pid()}, {"config", std::move(config)}};
  add_text(object, "tag", process.tag());
  return object;
}

json::object end_json(const pb::ProcessEnded& ended) {
  const bool exited = ended.signal() == 0;
  const auto status = status_text(ended);
  json::object end = {
      {"exitCode", exited ? ended.exit_code() : -1}, {"exited", exited}, {"status", status}};
  if (ended.out_of_memory()) {
    end["error"] = status + " (out of memory: the sandbox's kernel killed a process)";
  } else if (!exited || ended.exit_code() != 0) {
    end["error"] = status;
  }
  return end;
}

json::object entry_json(const pb::Entry& entry) {
  auto object = named_json(entry);
  add_text(object, "type", type_name(entry.type()));
  object["size"] = std::to_string(std::min<uint64_t>(entry.size(), INT64_MAX));
  object["mode"] = entry.mode() & 0777;
  object["permissions"] = permissions_text(entry);
  add_text(object, "owner", entry.owner());
  add_text(object, "group", entry.group());
  object["modifiedTime"] = to_rfc3339(guest_time(entry.modified_unix_ms()));
  if (entry.is_symlink()) object["isSymlink"] = true;
  add_text(object, "symlinkTarget", entry.symlink_target());
  return object;
}

json::object uploaded_json(const pb::Entry& entry) {
  auto object = named_json(entry);
  object["type"] = "file";
  return object;
}

json::object file_event_json(const pb::FileEvents::Event& event) {
  json::object object = {{"name", to_valid_utf8(event.name())}};
  add_text(object, "type", type_name(event.type()));
  if (event.has_entry()) object["entry"] = entry_json(event.entry());
  return object;
}

json::object control_metric_json(const pb::Metrics::Sample& sample) {
  const auto time = guest_time(sample.unix_ms());
  return {{"timestamp", to_rfc3339(time)},     {"timestampUnix", unix_ms(time) / 1000},
          {"cpuCount", sample.cpu_count()},    {"cpuUsedPct", cpu_percent(sample)},
          {"memUsed", sample.memory_used()},   {"memTotal", sample.memory_total()},
          {"memCache", sample.memory_cache()}, {"diskUsed", sample.disk_used()},
          {"diskTotal", sample.disk_total()}};
}

json::object envd_metric_json(const pb::Metrics::Sample& sample) {
  return {{"ts", unix_ms(guest_time(sample.unix_ms())) / 1000},
          {"cpu_count", sample.cpu_count()},
          {"cpu_used_pct", cpu_percent(sample)},
          {"mem_total", sample.memory_total()},
          {"mem_used", sample.memory_used()},
          {"mem_cache", sample.memory_cache()},
          {"mem_total_mib", sample.memory_total() / MiB},
          {"mem_used_mib", sample.memory_used() / MiB},
          {"disk_used", sample.disk_used()},
          {"disk_total", sample.disk_total()}};
}

}  // namespace airlock::api
