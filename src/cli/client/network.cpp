#include "cli/client/network.h"

#include <algorithm>
#include <map>
#include <set>

#include "cli/client/output.h"
#include "model/audit.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr size_t max_named = 30;
constexpr Duration time_to_list_refusals = 5s;

const std::map<std::string, std::string> other_causes = {
    {"ceiling", "refused by the project's network ceiling"},
    {"denied", "refused as denied addresses"},
    {"private", "refused for a private address, unless the server's egress.allow_private lists it"},
    {"certificate", "refused for a certificate that the server does not trust (see egress.trust)"},
    {"secret", "refused a secret (see `airlock audit --secrets --refused`)"},
    {"handshake", "TLS failed, as it does for a pinned certificate (see pass-through)"},
};

// As PUT .../network takes it.
Result<json::object> update_of(const NetworkOptions& options) {
  for (const auto& rule : options.allow) TRY(check_utf8("the rule", rule));
  for (const auto& range : options.deny) TRY(check_utf8("the address", range));
  if (options.internet && options.deny.empty() && !options.allow.empty()) {
    return fail(Code::invalid_argument,
                "--internet allows every host already: leave out --allow, or it");
  }
  if (options.none && options.is_given()) {
    return fail(Code::invalid_argument, "--none cannot go with --allow, --deny or --internet");
  }
  if (!options.deny.empty() && !options.allow.empty() && !options.internet) {
    return fail(Code::invalid_argument,
                "--allow leaves all else denied already: leave out --deny, or add --internet");
  }
  return json::object{{"allowOut", json::array(options.allow.begin(), options.allow.end())},
                      {"denyOut", json::array(options.deny.begin(), options.deny.end())},
                      {"allow_internet_access", options.internet || !options.deny.empty()}};
}

std::string first_few(const std::vector<std::string>& words) {
  const size_t shown = std::min(words.size(), max_named);
  auto text = join({words.begin(), words.begin() + static_cast<ptrdiff_t>(shown)}, " ");
  if (shown < words.size()) text += fmt::format("  # and {} more", words.size() - shown);
  return text;
}

void add_new(std::vector<std::string>& words, std::string word) {
  if (std::ranges::count(words, word) == 0) words.push_back(std::move(word));
}

std::vector<std::string> flags_for(const json::value& network, const char* flag,
                                   const char* field) {
  std::vector<std::string> flags;
  const auto* list = part_of(network, field).if_array();
  if (list == nullptr) return flags;
  for (const auto& item : *list) {
    const std::string text = item.is_string() ? printable(item.get_string(), SIZE_MAX) : "";
    flags.push_back(fmt::format("{} {}", flag, shell_quote(text)));
  }
  return flags;
}

// A policy as the flags that would set it.
std::string describe(const json::value& network) {
  auto flags = flags_for(network, "--allow", "allowOut");
  const auto denied = flags_for(network, "--deny", "denyOut");
  if (std::ranges::count(denied, "--deny " + shell_quote("0.0.0.0/0")) == 0) {
    flags.insert(flags.begin(), "--internet");
    flags.insert(flags.end(), denied.begin(), denied.end());
  }
  return (flags.empty() ? "--none" : join(flags, "\n")) + "\n";
}

Task<Result<int>> show_or_replace(Result<Remote> server, std::string shown_at,
                                  std::string replaced_at, NetworkOptions options, Format format) {
  CO_TRY(server);
  CO_TRY_LET(update, update_of(options));
  CO_TRY_LET(reply, co_await server->call("GET", shown_at));
  const auto* inner = reply.is_object() ? reply.get_object().if_contains("network") : nullptr;
  const json::value& network = inner != nullptr ? *inner : reply;
  const bool replaces = options.is_given() || options.none;
  if (!replaces && inner == nullptr && !text_of(reply, "sandboxID").empty()) {
    co_return fail(Code::unavailable,
                   "the policy is encrypted, and the project's key is revoked or out of reach");
  }
  if (replaces) CO_TRY(co_await server->call("PUT", replaced_at, std::move(update)));
  if (!replaces && format == Format::json) co_return print(json::serialize(network) + "\n");

  // No flag stands for these.
  for (const auto& [field, what] :
       {std::pair<const char*, const char*>("rules", "header rules"), {"egressProxy", "a proxy"}}) {
    if (text_of(network, field).empty()) continue;
    tell(replaces ? fmt::format("the old policy had {}, and the new one does not", what)
                  : fmt::format("it also has {}; see --json", what));
  }
  co_return replaces ? 0 : print(describe(network));
}

Task<Result<json::array>> fetch_audit(Remote server, AuditOptions options) {
  auto target =
      fmt::format("/airlock/v1/audit?limit={}&refused={}", options.count, options.refused);
  if (options.sandbox) target += "&sandbox=" + net::percent_encode(*options.sandbox);
  CO_TRY_LET(reply, co_await server.call("GET", target));
  CO_TRY_LET(entries, as_list(std::move(reply)));
  std::ranges::reverse(entries);
  co_return std::move(entries);
}

Task<Result<int>> fetch_and_print_audit(Result<Remote> server, AuditOptions options,
                                        Format format) {
  CO_TRY(server);
  CO_TRY_LET(entries, co_await fetch_audit(*server, options));
  if (format == Format::json) co_return print(json::serialize(entries) + "\n");
  std::vector<Row> rows = {{"TIME", "SANDBOX", "DECISION", "TIMES", "PROTOCOL", "HOST", "REQUEST"}};
  for (const auto& entry : entries) {
    const auto field = [&](const char* name) { return text_of(entry, name); };
    const bool is_plain = field("reason") == "allowed";
    rows.push_back({field("time"), field("sandboxID"),
                    is_plain
                        ? "allowed"
                        : fmt::format("{} ({})", field("allowed") == "true" ? "allowed" : "refused",
                                      field("reason")),
                    field("count"), field("protocol"),
                    field("host") + (field("port") == "0" ? "" : ":" + field("port")),
                    std::string(trim(field("method") + " " + field("path")))});
  }
  co_return print(format_table(std::move(rows)));
}

}  // namespace

Result<void> add_network(json::object& body, const NetworkOptions& options) {
  TRY_LET(network, update_of(options));
  body["allow_internet_access"] = network["allow_internet_access"];
  network.erase("allow_internet_access");
  body["network"] = std::move(network);
  return ok();
}

std::vector<std::string> explain_refusals(const json::array& refusals) {
  // A lookup does not say which port was wanted, so it counts only if no connection followed.
  std::set<std::string> dialled;
  for (const auto& refusal : refusals) {
    if (text_of(refusal, "protocol") != "dns") dialled.insert(text_of(refusal, "host"));
  }
  std::vector<std::string> flags;
  std::map<std::string, std::vector<std::string>> hosts_by_cause;
  for (const auto& refusal : refusals) {
    const auto host = text_of(refusal, "host");
    const auto rule = text_of(refusal, "allowWith");
    const auto reason = text_of(refusal, "reason");
    const auto cause = other_causes.find(reason.starts_with("secret-") ? "secret" : reason);
    if (text_of(refusal, "protocol") == "dns" && dialled.contains(host)) continue;
    if (!rule.empty()) add_new(flags, "--allow " + shell_quote(printable(rule)));
    if (cause != other_causes.end()) add_new(hosts_by_cause[cause->second], printable(host));
  }

  std::vector<std::string> lines;
  lines.reserve(hosts_by_cause.size() + 1);
  for (const auto& [cause, hosts] : hosts_by_cause)
    lines.push_back(cause + ": " + first_few(hosts));
  if (!flags.empty()) {
    lines.push_back("the network policy refused some hosts; to allow them, add: " +
                    first_few(flags));
  }
  return lines;
}

Task<void> tell_of_refusals(RemoteSandbox sandbox) {
  const AuditOptions options{sandbox.id, true, max_decisions_per_sandbox};
  const auto refusals = co_await with_deadline(fetch_audit(sandbox.server, options),
                                               patient_deadline(time_to_list_refusals), "");
  for (const auto& line : explain_refusals(refusals.value_or(json::array()))) tell(line);
}

Result<int> show_or_set_network(const Layout& layout, const std::string& id,
                                const NetworkOptions& options, Format format) {
  TRY(SandboxId::parse(id));
  return run_loop(show_or_replace(Remote::for_project(layout), "/sandboxes/" + id,
                                  "/sandboxes/" + id + "/network", options, format));
}

Result<int> show_or_set_ceiling(const Layout& layout, const std::string& project,
                                const NetworkOptions& options, Format format) {
  const auto route = fmt::format("/airlock/v1/projects/{}/ceiling", net::percent_encode(project));
  return run_loop(show_or_replace(Remote::for_admin(layout), route, route, options, format));
}

Result<int> print_audit(const Layout& layout, const AuditOptions& options, Format format) {
  return run_loop(fetch_and_print_audit(Remote::for_project(layout), options, format));
}

}  // namespace airlock::cli
