#include <algorithm>

#include "base/text.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/secrets.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

std::string outcome_of(const json::value& entry, std::string_view field) {
  if (text_of(entry, field) == "true") return "allowed";
  return fmt::format("refused ({})", text_of(entry, "reason"));
}

std::string place_of(const json::value& entry, std::string_view field) {
  const std::string port = text_of(entry, "port");
  return text_of(entry, field) + (port.empty() ? "" : ":" + port);
}

std::string request_of(const json::value& entry, std::string_view field) {
  return std::string(trim(text_of(entry, field) + " " + text_of(entry, "path")));
}

Task<Result<int>> export_all(Remote server, std::string target) {
  CO_TRY_LET(call, co_await server.stream("GET", target + "&format=jsonl"));
  while (true) {
    const auto piece =
        co_await with_deadline(call->read(), call_deadline(), "the server has stopped sending");
    if (!piece) co_return wrap(piece.error(), "the export is not whole");
    if (piece->empty()) co_return 0;
    CO_TRY_LET(exit_code, print(*piece));
    if (exit_code != 0) co_return exit_code;
  }
}

Task<Result<int>> print_newest(Remote server, std::string target, AuditOptions options,
                               Format format) {
  CO_TRY_LET(reply, co_await server.call("GET", fmt::format("{}&limit={}", target, options.count)));
  CO_TRY_LET(entries, as_list(std::move(reply)));
  std::ranges::reverse(entries);
  std::vector<Column> columns = {{"TIME", "time"},
                                 {"ACTION", "action"},
                                 {"SECRET", "secret"},
                                 {"DECISION", "allowed", outcome_of},
                                 {"WHO", "who"},
                                 {"SANDBOX", "sandboxID"},
                                 {"HOST", "host", place_of},
                                 {"REQUEST", "method", request_of}};
  if (options.all_projects) columns.insert(columns.begin() + 1, Column{"PROJECT", "projectID"});
  co_return print_items(entries, columns, format);
}

}  // namespace

Result<int> print_secret_audit(const Layout& layout, const AuditOptions& options, Format format) {
  TRY_LET(server, options.all_projects ? Remote::for_admin(layout) : Remote::for_project(layout));
  auto target = fmt::format("/airlock/v1/secret-audit?refused={}", options.refused);
  if (options.sandbox) {
    TRY(SandboxId::parse(*options.sandbox));
    target += "&sandbox=" + net::percent_encode(*options.sandbox);
  }
  if (options.as_lines) return run_loop(export_all(std::move(server), target));
  return run_loop(print_newest(std::move(server), target, options, format));
}

}  // namespace airlock::cli
