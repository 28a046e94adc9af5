// The commands that make, list and remove sandboxes, and `env` and `logs`.
#include "cli/client/calls.h"
#include "cli/client/commands.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "cli/client/workspace/send.h"

namespace airlock::cli {
namespace {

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
  return remove_each(Remote::for_project(layout), ids, delete_from("/sandboxes/"));
}

}  // namespace airlock::cli
