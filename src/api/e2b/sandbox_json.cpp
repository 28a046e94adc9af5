#include "api/e2b/sandbox_json.h"

#include <algorithm>

#include "api/input.h"
#include "api/ports/preview_rules.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

// For a sandbox with no deadline. It stays within the year 9999 in every time zone.
constexpr auto far_future = "9999-01-01T00:00:00.000Z";

constexpr auto unsupported = "is not supported by Airlock yet";

bool is_empty(const json::value& value) {
  if (value.is_object()) {
    return std::ranges::all_of(value.get_object(),
                               [](const auto& member) { return is_empty(member.value()); });
  }
  return value.is_null() || (value.is_array() && value.get_array().empty());
}

void refuse_unbuilt_options(Fields& fields) {
  // A server with no options is still a server.
  if (const auto* mcp = fields.find("mcp"); mcp != nullptr && *mcp != json::object()) {
    fields.reject("mcp", unsupported);
  }
  for (const auto* name : {"volumeMounts", "iam"}) {
    const auto* value = fields.find(name);
    if (value != nullptr && !is_empty(*value)) fields.reject(name, unsupported);
  }
}

void read_lifecycle(Fields& fields, control::CreateSandbox& sandbox) {
  const Contents kept = read_contents(fields, "autoPauseMemory");
  if (fields.boolean("autoPause") == true) sandbox.pause_on_timeout = kept;
  sandbox.auto_resume = fields.object("autoResume").boolean("enabled").value_or(false);
  if (kept == Contents::disk && !sandbox.pause_on_timeout) {
    fields.reject("autoPauseMemory", "can be false only with autoPause");
  }
  if (kept == Contents::disk && sandbox.auto_resume) {
    fields.reject("autoPauseMemory", "cannot be false with autoResume");
  }
  sandbox.paused_retention = read_retention(fields);
  sandbox.durable = read_durability(fields);
}

AskedSize read_size(Fields& fields) {
  return {fields.integer("cpuCount", 1), fields.integer("memoryMB", 1)};
}

// SDKs escape each key and value, then the pairs, then the whole. A person seldom does.
Result<Metadata> parse_metadata_filter(std::string_view text) {
  const auto pairs = net::Query::parse(text);
  if (!pairs) return fail(Code::invalid_argument, "metadata must be key=value&key=value, escaped");
  Metadata filter;
  for (const auto& [key, value] : *pairs) {
    filter[net::percent_decode(key).value_or(key)] = net::percent_decode(value).value_or(value);
  }
  return filter;
}

// None for both.
Result<std::optional<SandboxState>> parse_state_filter(const net::Query& query) {
  const auto states = join(query.all("state"), ",");
  if (states.empty()) return std::nullopt;
  bool running = false;
  bool paused = false;
  for (const auto state : split(states, ',')) {
    if (state != "running" && state != "paused") {
      return fail(Code::invalid_argument, "state must be running, paused or both");
    }
    (state == "running" ? running : paused) = true;
  }
  if (running && paused) return std::nullopt;
  return running ? SandboxState::running : SandboxState::paused;
}

json::object identity_json(const Sandbox& sandbox) {
  return {
      {"sandboxID", sandbox.id.str()},
      {"templateID", sandbox.template_id.str()},
      {"alias", sandbox.template_name.empty() ? sandbox.template_id.str() : sandbox.template_name},
      {"clientID", "airlock"},
      {"envdVersion", envd_version}};
}

void add_access(json::object& object, const Sandbox& sandbox, std::string_view domain) {
  object["envdAccessToken"] = sandbox.access_token;
  object["domain"] = domain;
  if (!sandbox.previews.is_public) object["trafficAccessToken"] = traffic_token(sandbox);
}

}  // namespace

std::optional<std::chrono::seconds> read_duration(Fields& fields, std::string_view name) {
  const auto seconds = fields.integer(name, 0, max_sandbox_timeout.count());
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(*seconds);
}

std::optional<std::chrono::seconds> read_retention(Fields& fields) {
  const auto seconds = fields.integer("pausedRetentionSeconds", min_paused_retention.count(),
                                      max_paused_retention.count());
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(*seconds);
}

std::optional<bool> read_durability(Fields& fields) {
  const auto name = fields.string("durability");
  const auto durable = parse_durability(name.value_or(""));
  if (name && !durable) fields.reject("durability", "must be full or none");
  return durable;
}

Contents read_contents(Fields& fields, std::string_view name) {
  return fields.boolean(name).value_or(true) ? Contents::full : Contents::disk;
}

std::vector<Attachment> read_attachments(Fields& fields) {
  const auto typed = fields.strings("secrets");
  if (typed.size() > max_attached_secrets) {
    fields.reject("secrets", fmt::format("can list {} at most", max_attached_secrets));
    return {};
  }
  std::vector<Attachment> all;
  for (const auto& text : typed) {
    auto parsed = Attachment::parse(text);
    if (!parsed) fields.reject("secrets", "is not valid: " + parsed.error().message);
    if (parsed) all.push_back(std::move(*parsed));
  }
  return all;
}

Result<control::CreateSandbox> parse_create_options(const json::object& body,
                                                    const CreateDefaults& defaults) {
  Fields fields(body);
  control::CreateSandbox sandbox;
  sandbox.template_name = defaults.template_name
                              ? fields.string("templateID").value_or(*defaults.template_name)
                              : fields.required_string("templateID");
  sandbox.timeout = fields.has("timeout") ? read_duration(fields, "timeout") : defaults.timeout;
  sandbox.metadata = fields.string_map("metadata");
  sandbox.environment = fields.string_map("envVars");
  sandbox.size = read_size(fields);
  sandbox.secrets = read_attachments(fields);
  read_lifecycle(fields, sandbox);

  // Either value is accepted: every sandbox is secured.
  fields.boolean("secure");
  refuse_unbuilt_options(fields);

  TRY(fields.check());
  TRY(check_metadata("metadata", sandbox.metadata));
  TRY(check_environment("envVars", sandbox.environment));
  return sandbox;
}

Result<std::chrono::seconds> parse_duration(const json::object& body, std::string_view name,
                                            std::optional<std::chrono::seconds> fallback) {
  Fields fields(body);
  const auto duration = fields.has(name) ? read_duration(fields, name) : fallback;
  if (!duration) fields.reject(name, "is required");
  TRY(fields.check());
  return *duration;
}

Result<ConnectOptions> parse_connect_options(const json::object& body,
                                             std::optional<std::chrono::seconds> default_timeout) {
  Fields fields(body);
  const ConnectOptions options{
      {.timeout = fields.has("timeout") ? read_duration(fields, "timeout") : default_timeout,
       .contents = read_contents(fields, "memory"),
       .pause_on_timeout = fields.boolean("autoPause")},
      read_size(fields)};
  TRY(fields.check());
  return options;
}

Result<ListOptions> parse_list_options(const net::Query& query) {
  TRY_LET(metadata, parse_metadata_filter(query.get("metadata").value_or("")));
  TRY_LET(state, parse_state_filter(query));
  TRY_LET(limit, page_size(query));
  TRY_LET(order, query_choice(query, "order", {"desc", "asc"}));

  ListOptions options;
  auto& list = options.list;
  list.filter.metadata = std::move(metadata);
  list.filter.state = state;
  list.order = order == 1U ? ListOrder::oldest_first : ListOrder::newest_first;
  list.limit = limit;
  list.page_token = query.get("nextToken").value_or("");
  if (const auto name = query.get("template")) options.template_name.emplace(*name);
  if (const auto time = query.get("startedAfter")) {
    list.filter.started_after = parse_rfc3339(*time);
    if (!list.filter.started_after) {
      return fail(Code::invalid_argument, "startedAfter must be a time like 2026-01-02T03:04:05Z");
    }
  }
  return options;
}

Result<void> check_size(const AskedSize& asked, const Shape& shape) {
  const auto check = [](auto field, std::optional<int64_t> wish, int64_t have) -> Result<void> {
    if (!wish || *wish == have) return ok();
    return fail(Code::invalid_argument, "{} must be {}: a sandbox keeps its size for life", field,
                have);
  };
  TRY(check("cpuCount", asked.cpu_count, shape.vcpus));
  return check("memoryMB", asked.memory_mib, shape.memory_mib);
}

json::value time_or_null(std::optional<WallTime> time) {
  return time ? json::value(to_rfc3339(*time)) : json::value();
}

json::object connection_json(const Sandbox& sandbox, std::string_view domain) {
  auto object = identity_json(sandbox);
  add_access(object, sandbox, domain);
  return object;
}

json::object listed_json(const SandboxDetail& detail) {
  const auto& sandbox = detail.sandbox;
  auto object = identity_json(sandbox);
  object["state"] = sandbox.is_paused() ? "paused" : "running";
  object["startedAt"] = to_rfc3339(sandbox.started_at);
  const auto end = sandbox.is_paused() ? sandbox.stopped_at : sandbox.deadline;
  object["endAt"] = end ? to_rfc3339(*end) : far_future;
  object["cpuCount"] = sandbox.shape.vcpus;
  object["memoryMB"] = sandbox.shape.memory_mib;
  object["diskSizeMB"] = sandbox.shape.disk_mib;
  object["metadata"] = object_of(detail.metadata);
  // The Python SDK needs both keys from 2.67 on.
  const auto& retention = sandbox.lifecycle.paused_retention;
  object["pausedRetentionSeconds"] = retention ? json::value(retention->count()) : json::value();
  object["expiresAt"] = time_or_null(sandbox.expires_at);
  if (sandbox.is_paused() && detail.head) {
    object["envdUnresponsiveAtPause"] = !detail.head->guest_answered;
  }
  return object;
}

json::object detail_json(const SandboxDetail& detail, std::string_view domain) {
  auto object = listed_json(detail);
  add_access(object, detail.sandbox, domain);
  const Lifecycle& lifecycle = detail.sandbox.lifecycle;
  object["lifecycle"] = json::object{{"onTimeout", lifecycle.pause_on_timeout ? "pause" : "kill"},
                                     {"autoResume", lifecycle.auto_resume}};
  if (detail.sandbox.is_paused() && detail.head) {
    object["pauseMode"] = detail.head->contents == Contents::full ? "full" : "filesystem";
  }
  return object;
}

}  // namespace airlock::api
