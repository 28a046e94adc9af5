#include "cli/client/calls.h"

#include "base/text.h"
#include "cli/client/output.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

// These own the server, so that its connections close while their loop is still there.

Task<Result<json::value>> call(Result<Remote> server, std::string method, std::string target,
                               json::value body) {
  CO_TRY(server);
  co_return co_await server->call(std::move(method), std::move(target), std::move(body));
}

Task<Result<int>> remove_in_turn(Result<Remote> server, std::vector<std::string> names,
                                 Removal remove) {
  CO_TRY(server);
  int exit_code = 0;
  for (const auto& name : names) {
    if (name.empty()) co_return fail(Code::invalid_argument, "a name to remove is empty");
    const auto removed = co_await remove(*server, name);
    if (removed) continue;
    tell(fmt::format("remove {}: {}", printable(name), removed.error().message));
    exit_code = 1;
  }
  co_return exit_code;
}

}  // namespace

Result<json::value> call_once(Result<Remote> server, std::string method, std::string target,
                              json::value body) {
  return run_loop(call(std::move(server), std::move(method), std::move(target), std::move(body)));
}

Removal delete_from(std::string folder, std::string query) {
  return [folder = std::move(folder), query = std::move(query)](Remote& server,
                                                                const std::string& name) {
    return server.call("DELETE", folder + net::percent_encode(name) + query);
  };
}

Result<int> remove_each(Result<Remote> server, std::vector<std::string> names, Removal remove) {
  return run_loop(remove_in_turn(std::move(server), std::move(names), std::move(remove)));
}

}  // namespace airlock::cli
