#include "cli/client/keys.h"

#include <algorithm>

#include "cli/client/calls.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr const char* keys_route = "/airlock/v1/kms";
constexpr Duration pause_between_looks = 500ms;

std::vector<Column> key_columns() {
  return {{"PROJECT", "project"},
          {"KEY", "key"},
          {"STATE", "state"},
          {"CONFIRMED", "confirmedAt", time_of},
          {"TROUBLE", "trouble"}};
}

Result<int> print_key(const json::value& key, std::string_view wanted, Format format) {
  json::array alone;
  alone.push_back(key);
  TRY_LET(exit_code, format == Format::json ? print(json::serialize(key) + "\n")
                                            : print_items(alone, key_columns(), format));
  if (text_of(key, "state") == wanted) return exit_code;
  const std::string trouble = text_of(key, "trouble");
  return fail(Code::conflict, "the key of project {} is {}{}", printable(text_of(key, "project")),
              printable(text_of(key, "state")), trouble.empty() ? "" : ": " + printable(trouble));
}

// A post to `action`, or with a body a put.
Task<Result<json::value>> ask(Result<Remote> server, std::string project, std::string action,
                              json::value body = {}) {
  if (project.empty()) co_return fail(Code::invalid_argument, "the project's name is empty");
  CO_TRY(server);
  const char* method = body.is_null() ? "POST" : "PUT";
  co_return co_await server->call(
      method, fmt::format("{}/{}{}", keys_route, net::percent_encode(project), action),
      std::move(body));
}

Result<int> act(const Layout& layout, const std::string& project, std::string action, Format format,
                json::value body = {}) {
  TRY_LET(key,
          run_loop(ask(Remote::for_admin(layout), project, std::move(action), std::move(body))));
  return print_key(key, "active", format);
}

Task<Result<int>> revoke_and_wait(Result<Remote> server, std::string project, Format format) {
  CO_TRY_LET(key, co_await ask(server, project, "/revoke"));
  const std::string name = text_of(key, "project");
  const Deadline give_up = deadline_in(long_call_time);
  std::string told;
  while (text_of(key, "state") == "locking" && steady_now() < give_up) {
    const std::string trouble = text_of(key, "trouble");
    const std::string news =
        trouble.empty() ? "the key is disabled; encrypting what the project has on the node"
                        : "not locked yet: " + printable(trouble);
    if (std::exchange(told, news) != news) tell(news);
    co_await sleep_for(pause_between_looks);
    CO_TRY_LET(all, co_await server->list(keys_route));
    const auto* found = std::ranges::find(
        all, name, [](const json::value& each) { return text_of(each, "project"); });
    if (found == all.end()) co_return fail(Code::not_found, "the project has been removed");
    key = *found;
  }
  co_return print_key(key, "revoked", format);
}

}  // namespace

Result<int> list_keys(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_admin(layout), keys_route, key_columns(), format));
}

Result<int> set_key(const Layout& layout, const std::string& project, const std::string& key,
                    Format format) {
  TRY(check_utf8("the key", key));
  json::object body;
  body["key"] = key;
  return act(layout, project, "", format, std::move(body));
}

Result<int> rotate_key(const Layout& layout, const std::string& project, Format format) {
  return act(layout, project, "/rotate", format);
}

Result<int> rotate_key_file(const Layout& layout) {
  TRY(call_once(Remote::for_admin(layout), "POST", fmt::format("{}/rotate", keys_route)));
  tell("the key file has a new key; back it up again, together with the database");
  return 0;
}

Result<int> revoke_key(const Layout& layout, const std::string& project, Format format) {
  return run_loop(revoke_and_wait(Remote::for_admin(layout), project, format));
}

Result<int> enable_key(const Layout& layout, const std::string& project, Format format) {
  return act(layout, project, "/enable", format);
}

Result<int> check_key(const Layout& layout, const std::string& project, Format format) {
  return act(layout, project, "/check", format);
}

}  // namespace airlock::cli
