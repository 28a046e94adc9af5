#include "cli/client/secrets.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/file.h"
#include "cli/client/calls.h"
#include "cli/client/console.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "cli/typed_text.h"
#include "model/secrets/names.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

using Words = std::vector<std::string>;

// The server has the exact limit.
constexpr size_t max_value_bytes = 64 * KiB;
constexpr std::string_view secrets_route = "/airlock/v1/secrets";

Result<Remote> server_for(const Layout& layout, const SecretScope& scope) {
  if (scope.sandbox) TRY(SandboxId::parse(*scope.sandbox));
  if (!scope.organization) return Remote::for_project(layout);
  if (scope.organization->empty()) return fail(Code::invalid_argument, "--organization is empty");
  TRY(check_utf8("the organization", *scope.organization));
  return Remote::for_admin(layout);
}

std::string query_of(const SecretScope& scope) {
  if (scope.sandbox) return "?sandbox=" + net::percent_encode(*scope.sandbox);
  return scope.organization ? "?organization=" + net::percent_encode(*scope.organization) : "";
}

Result<std::string> expiry_of(const std::string& typed, WallTime now) {
  if (to_lower(typed) == "never") return "never";
  for (const auto& text : {typed, typed + "T00:00:00Z"}) {
    if (const auto time = parse_rfc3339(text)) return to_rfc3339(*time);
  }
  if (const auto period = parse_period(typed); period && *period > 0s) {
    return to_rfc3339(now + *period);
  }
  return fail(Code::invalid_argument,
              "--expires takes a time such as 2030-01-02T03:04:05Z, a date, a period such as 12h, "
              "or never, not \"{}\"",
              printable(typed, 64));
}

// Nothing if the user gave up.
Result<std::optional<std::string>> read_value(const std::string& name) {
  if (isatty(STDIN_FILENO) != 0) {
    return ask_unseen(fmt::format("Value of {}: ", name), max_value_bytes);
  }
  TRY_LET(piped, read_all(STDIN_FILENO, max_value_bytes));
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  return piped.substr(piped.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

std::string expiry_column(const json::value& item, std::string_view field) {
  const auto time = parse_rfc3339(text_of(item, field));
  if (!time) return "never";
  return *time <= wall_now() ? "expired" : to_rfc3339(*time).substr(0, 19) + "Z";
}

std::string limits_column(const json::value& item, std::string_view /*field*/) {
  Words limits = {list_of(item, "methods"), list_of(item, "paths"), list_of(item, "rateLimits")};
  std::erase(limits, "");
  return join(limits, " ");
}

Words attached_in(const json::value& reply) {
  return reply.is_object() ? Fields(reply.get_object()).strings("secrets") : Words();
}

using Change = Result<void> (*)(Words& attached, const Attachment& named);

Result<void> attach(Words& attached, const Attachment& named) {
  if (std::ranges::count(attached, named.typed) == 0) attached.push_back(named.typed);
  return ok();
}

Result<void> detach(Words& attached, const Attachment& named) {
  const auto is_meant = [&](const std::string& typed) {
    const auto each = Attachment::parse(typed);
    return each && each->name == named.name &&
           (named.typed.find('=') == std::string::npos ||
            std::ranges::includes(each->variables(), named.variables()));
  };
  if (std::erase_if(attached, is_meant) > 0) return ok();
  return fail(Code::not_found, "{} is not attached to this sandbox, so nothing was detached",
              named.typed);
}

Task<Result<int>> change_attached(Result<Remote> server, std::string id, Words names,
                                  Change change) {
  CO_TRY(SandboxId::parse(id));
  CO_TRY(server);
  const auto route = fmt::format("/airlock/v1/sandboxes/{}/secrets", id);
  CO_TRY_LET(reply, co_await server->call("GET", route));
  Words attached = attached_in(reply);
  for (const auto& typed : names) {
    CO_TRY_LET(named, Attachment::parse(typed));
    CO_TRY(change(attached, named));
  }
  if (attached != attached_in(reply)) {
    json::object body;
    body["secrets"] = json::array(attached.begin(), attached.end());
    CO_TRY_LET(changed, co_await server->call("PUT", route, std::move(body)));
    reply = std::move(changed);
  }
  tell_warnings(reply);
  std::string lines;
  for (const auto& typed : attached_in(reply)) lines += printable(typed) + "\n";
  co_return print(lines);
}

}  // namespace

Result<json::object> terms_of(const TermOptions& options, WallTime now) {
  json::object terms;
  // The last word, alone, lifts a limit that was set before.
  for (const auto& [field, words, lifting] :
       {std::tuple("hosts", &options.hosts, ""), std::tuple("paths", &options.paths, "/"),
        std::tuple("methods", &options.methods, "any"),
        std::tuple("rateLimits", &options.rates, "none")}) {
    if (words->empty()) continue;
    auto& list = terms[field].emplace_array();
    if (words->size() == 1 && !words->front().empty() && to_lower(words->front()) == lifting)
      continue;
    for (const auto& word : *words) {
      TRY(check_utf8("the word", word));
      list.emplace_back(word);
    }
  }
  for (const auto& [field, text] :
       {std::pair("header", &options.header), std::pair("basicUser", &options.basic_user),
        std::pair("kind", &options.kind)}) {
    if (!*text) continue;
    TRY(check_utf8("the word", **text));
    terms[field] = **text;
  }
  if (options.expires) {
    TRY_LET(time, expiry_of(*options.expires, now));
    terms["expiresAt"] = time;
  }
  return terms;
}

Result<int> set_secret(const Layout& layout, const std::string& name, const SecretScope& scope,
                       const TermOptions& terms, Format format) {
  TRY(parse_secret_name(name));
  TRY_LET(body, terms_of(terms, wall_now()));
  TRY_LET(server, server_for(layout, scope));
  const auto read = read_value(name);
  if (!read) return wrap(read.error(), "read the value from stdin");
  if (!*read) return 128 + SIGINT;
  const std::string& value = **read;
  if (value.empty()) return fail(Code::invalid_argument, "the value is empty: give it on stdin");
  if (to_valid_utf8(value) != value) {
    return fail(Code::invalid_argument, "the value is not valid UTF-8");
  }
  body["value"] = value;
  if (scope.sandbox) body["sandbox"] = *scope.sandbox;
  if (scope.organization) body["organization"] = *scope.organization;
  TRY_LET(secret, call_once(std::move(server), "PUT", fmt::format("{}/{}", secrets_route, name),
                            std::move(body)));
  if (format == Format::json) return print(json::serialize(secret) + "\n");
  tell(fmt::format("secret {} is at version {}", name, printable(text_of(secret, "version"))));
  return 0;
}

Result<int> list_secrets(const Layout& layout, const SecretScope& scope, Format format) {
  return run_loop(print_listing(server_for(layout, scope),
                                fmt::format("{}{}", secrets_route, query_of(scope)),
                                {{"NAME", "name"},
                                 {"SCOPE", "scope"},
                                 {"KIND", "kind"},
                                 {"VERSION", "version"},
                                 {"HOSTS", "hosts", list_of},
                                 {"LIMITS", "", limits_column},
                                 {"EXPIRES", "expiresAt", expiry_column},
                                 {"UPDATED", "updatedAt", time_of}},
                                format));
}

Result<int> remove_secrets(const Layout& layout, const SecretScope& scope, const Words& names) {
  return remove_each(server_for(layout, scope), names,
                     delete_from(fmt::format("{}/", secrets_route), query_of(scope)));
}

Result<int> attach_secrets(const Layout& layout, const std::string& id, const Words& names) {
  return run_loop(change_attached(Remote::for_project(layout), id, names, attach));
}

Result<int> detach_secrets(const Layout& layout, const std::string& id, const Words& names) {
  return run_loop(change_attached(Remote::for_project(layout), id, names, detach));
}

}  // namespace airlock::cli
