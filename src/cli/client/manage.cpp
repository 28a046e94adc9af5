// The commands that make, list and remove things.
#include <algorithm>

#include "cli/client/commands.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "cli/client/workspace/send.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

std::string bytes_of(const json::value& item, std::string_view field) {
  return human_size(parse_integer<uint64_t>(text_of(item, field)).value_or(0));
}

// A paused sandbox's deadline does not count.
std::string end_of(const json::value& item, std::string_view field) {
  if (text_of(item, "state") != "paused") return time_of(item, field);
  return text_of(item, "expiresAt").empty() ? "never" : time_of(item, "expiresAt");
}

std::string template_of(const json::value& item, std::string_view field) {
  const std::string alias = text_of(item, "alias");
  return alias.empty() ? text_of(item, field) : alias;
}

std::string metadata_of(const json::value& item, std::string_view field) {
  const std::string text = text_of(item, field);
  return text == "{}" ? "" : printable(text, 100);
}

std::string yes_or_no(const json::value& item, std::string_view field) {
  return text_of(item, field) == "true" ? "yes" : "no";
}

// Prints only `field`, for a script to capture, unless JSON is wanted.
Task<Result<int>> print_created(Result<Remote> server, std::string target, json::object body,
                                std::string field, Format format) {
  CO_TRY(server);
  CO_TRY_LET(made, co_await server->call("POST", target, std::move(body)));
  co_return print(
      (format == Format::json ? json::serialize(made) : printable(text_of(made, field))) + "\n");
}

Task<Result<int>> change(Result<Remote> server, std::string method, std::string target,
                         json::object body) {
  CO_TRY(server);
  CO_TRY(co_await server->call(method, target, std::move(body)));
  co_return 0;
}

using Removal = Task<Result<json::value>> (*)(Remote& server, const std::string& folder,
                                              const std::string& name);

Task<Result<json::value>> remove_whole(Remote& server, const std::string& folder,
                                       const std::string& name) {
  return server.call("DELETE", folder + net::percent_encode(name));
}

Task<Result<json::value>> remove_whole_or_tag(Remote& server, const std::string& folder,
                                              const std::string& name) {
  const size_t colon = name.find(':');
  if (colon == std::string::npos) return remove_whole(server, folder, name);
  json::object body{{"name", name.substr(0, colon)}};
  body["tags"].emplace_array().emplace_back(name.substr(colon + 1));
  return server.call("DELETE", folder + "tags", std::move(body));
}

// Goes on past a name that fails.
Task<Result<int>> remove_each(Result<Remote> server, std::string folder,
                              std::vector<std::string> names, Removal remove = remove_whole) {
  CO_TRY(server);
  int exit_code = 0;
  for (const auto& name : names) {
    if (name.empty()) co_return fail(Code::invalid_argument, "a name to remove is empty");
    const auto removed = co_await remove(*server, folder, name);
    if (removed) continue;
    tell(fmt::format("remove {}: {}", printable(name), removed.error().message));
    exit_code = 1;
  }
  co_return exit_code;
}

Task<Result<int>> prune_and_print(Result<Remote> server) {
  CO_TRY(server);
  CO_TRY_LET(reply, co_await server->call("DELETE", "/airlock/v1/build-cache"));
  co_return print(fmt::format("cached steps removed: {}\n", printable(text_of(reply, "removed"))));
}

Task<Result<int>> create_and_print(Result<Remote> server, SandboxOptions options) {
  CO_TRY(server);
  CO_TRY_LET(sandbox, co_await create_with_workspace(*server, std::move(options)));
  co_return print(sandbox.id + "\n");
}

// A page starts at a millisecond, so it repeats the entries that we have of that millisecond.
Task<Result<json::array>> fetch_logs(Remote server, std::string id) {
  json::array entries;
  int64_t cursor = 0;
  size_t repeats = 0;
  while (true) {
    CO_TRY_LET(reply, co_await server.call(
                          "GET", fmt::format("/v2/sandboxes/{}/logs?direction=forward&cursor={}",
                                             id, cursor)));
    auto* page = reply.is_object() ? reply.get_object()["logs"].if_array() : nullptr;
    if (page == nullptr) co_return fail(Code::protocol, "the server's reply holds no logs");
    const int64_t start = cursor;
    for (size_t i = repeats; i < page->size(); ++i) {
      const auto time = parse_rfc3339(text_of((*page)[i], "timestamp"));
      if (time && unix_ms(*time) > cursor) std::tie(cursor, repeats) = std::pair(unix_ms(*time), 0);
      ++repeats;
      entries.push_back(std::move((*page)[i]));
    }
    if (cursor == start) co_return entries;
  }
}

Task<Result<int>> fetch_and_print_logs(Result<Remote> server, std::string id, Format format) {
  CO_TRY(SandboxId::parse(id));
  CO_TRY(server);
  CO_TRY_LET(entries, co_await fetch_logs(*server, id));
  if (format == Format::json) co_return print(json::serialize(entries) + "\n");
  std::vector<Row> rows;
  for (const auto& entry : entries) {
    rows.push_back(
        {text_of(entry, "timestamp"), text_of(entry, "level"), text_of(entry, "message")});
  }
  co_return print(format_table(std::move(rows)));
}

Task<Result<void>> check_answers(std::string url) {
  CO_TRY_LET(client, net::Client::for_url(url));
  CO_TRY(co_await client.fetch({"GET", "/readyz"}, patient_deadline(30s)));
  co_return ok();
}

}  // namespace

Result<int> print_env(const Layout& layout) {
  TRY_LET(access, read_access(layout));
  if (const auto answered = run_loop(check_answers(access.url)); !answered) {
    return fail(Code::unavailable, "no server is running in {} ({}); see `airlock serve --help`",
                layout.root, answered.error().message);
  }
  // An SDK sends to E2B's own service whatever has no URL here.
  return print(fmt::format(
      "export E2B_API_URL={0}\n"
      "export E2B_SANDBOX_URL={0}\n"
      "export E2B_VOLUME_API_URL={0}\n"
      "export E2B_DOMAIN={1}\n"
      "export E2B_API_KEY={2}\n",
      shell_quote(access.url), shell_quote(access.domain), shell_quote(access.api_key)));
}

Result<int> create_sandbox(const Layout& layout, const SandboxOptions& options) {
  return run_loop(create_and_print(Remote::for_project(layout), options));
}

Result<int> list_sandboxes(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_project(layout), "/v2/sandboxes",
                                {{"ID", "sandboxID"},
                                 {"TEMPLATE", "templateID", template_of},
                                 {"STATE", "state"},
                                 {"CPUS", "cpuCount"},
                                 {"MEMORY", "memoryMB", mebibytes_of},
                                 {"STARTED", "startedAt", time_of},
                                 {"ENDS", "endAt", end_of},
                                 {"METADATA", "metadata", metadata_of}},
                                format));
}

Result<int> print_logs(const Layout& layout, const std::string& id, Format format) {
  return run_loop(fetch_and_print_logs(Remote::for_project(layout), id, format));
}

Result<int> remove_sandboxes(const Layout& layout, const std::vector<std::string>& ids) {
  return run_loop(remove_each(Remote::for_project(layout), "/sandboxes/", ids));
}

Result<int> list_checkpoints(const Layout& layout, const std::string& id, Format format) {
  TRY(SandboxId::parse(id));
  return run_loop(print_listing(Remote::for_project(layout),
                                fmt::format("/airlock/v1/sandboxes/{}/checkpoints", id),
                                {{"ID", "checkpointID"},
                                 {"CONTENTS", "contents"},
                                 {"CAUSE", "cause"},
                                 {"TAKEN", "takenAt", time_of},
                                 {"ADDED", "addedBytes", bytes_of},
                                 {"UPLOADED", "uploadedAt", time_of}},
                                format));
}

Result<int> remove_checkpoints(const Layout& layout, const std::string& id,
                               const std::vector<std::string>& checkpoints) {
  TRY(SandboxId::parse(id));
  return run_loop(remove_each(Remote::for_project(layout),
                              fmt::format("/airlock/v1/sandboxes/{}/checkpoints/", id),
                              checkpoints));
}

Result<int> list_templates(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_project(layout), "/v2/templates",
                                {{"ID", "templateID"},
                                 {"NAME", "names", list_of},
                                 {"TAGS", "tags", list_of},
                                 {"STATUS", "buildStatus"},
                                 {"CPUS", "cpuCount"},
                                 {"MEMORY", "memoryMB", mebibytes_of},
                                 {"DISK", "diskSizeMB", mebibytes_of},
                                 {"UPDATED", "updatedAt", time_of},
                                 {"BUILT-IN", "builtIn", yes_or_no}},
                                format));
}

Result<int> remove_templates(const Layout& layout, const std::vector<std::string>& names) {
  return run_loop(
      remove_each(Remote::for_project(layout), "/templates/", names, remove_whole_or_tag));
}

Result<int> tag_template(const Layout& layout, const std::string& name,
                         const std::vector<std::string>& tags) {
  json::object body{{"target", name.find(':') == std::string::npos ? name + ":default" : name}};
  body["tags"] = json::array(tags.begin(), tags.end());
  return run_loop(change(Remote::for_project(layout), "POST", "/templates/tags", std::move(body)));
}

Result<int> prune_build_cache(const Layout& layout) {
  return run_loop(prune_and_print(Remote::for_project(layout)));
}

Result<int> create_project(const Layout& layout, const std::string& name,
                           const std::string& organization, Format format) {
  json::object body{{"name", name}};
  if (!organization.empty()) body["organization"] = organization;
  return run_loop(print_created(Remote::for_admin(layout), "/airlock/v1/projects", std::move(body),
                                "id", format));
}

Result<int> list_projects(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_admin(layout), "/airlock/v1/projects",
                                {{"ID", "id"},
                                 {"NAME", "name"},
                                 {"ORGANIZATION", "organization"},
                                 {"DURABILITY", "durability"},
                                 {"CREATED", "createdAt", time_of}},
                                format));
}

Result<int> set_durability(const Layout& layout, const std::string& project,
                           const std::string& durability) {
  json::object body;
  if (durability != "default") body["durability"] = durability;
  const auto route =
      fmt::format("/airlock/v1/projects/{}/durability", net::percent_encode(project));
  return run_loop(change(Remote::for_admin(layout), "PUT", route, std::move(body)));
}

Result<int> remove_projects(const Layout& layout, const std::vector<std::string>& names) {
  return run_loop(remove_each(Remote::for_admin(layout), "/airlock/v1/projects/", names));
}

Result<int> create_api_key(const Layout& layout, const std::string& project,
                           const std::string& name, Format format) {
  json::object body{{"project", project}};
  if (!name.empty()) body["name"] = name;
  return run_loop(print_created(Remote::for_admin(layout), "/airlock/v1/api-keys", std::move(body),
                                "key", format));
}

Result<int> list_api_keys(const Layout& layout, const std::string& project, Format format) {
  const std::string query = project.empty() ? "" : "?project=" + net::percent_encode(project);
  return run_loop(print_listing(Remote::for_admin(layout), "/airlock/v1/api-keys" + query,
                                {{"ID", "id"},
                                 {"PROJECT", "project"},
                                 {"NAME", "name"},
                                 {"KEY", "hint"},
                                 {"CREATED", "createdAt", time_of}},
                                format));
}

Result<int> remove_api_keys(const Layout& layout, const std::vector<std::string>& ids) {
  return run_loop(remove_each(Remote::for_admin(layout), "/airlock/v1/api-keys/", ids));
}

}  // namespace airlock::cli
