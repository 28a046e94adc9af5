#include "cli/client/sign_in.h"

#include <unistd.h>

#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "model/console_session.h"

namespace airlock::cli {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

Task<Result<json::value>> ask_for_link(Result<Remote> server, json::object body) {
  CO_TRY(server);
  co_return co_await server->call("POST", "/airlock/v1/console/links", std::move(body));
}

}  // namespace

Result<int> print_console_link(const Layout& layout, const std::optional<std::string>& project,
                               Format format) {
  json::object body;
  if (project) body["project"] = *project;
  // A key in the environment says which project is meant, as it does for the sandbox commands.
  const bool by_key = !project && is_set("E2B_API_URL") && is_set("E2B_API_KEY");
  auto server = by_key ? Remote::for_project(layout) : Remote::for_admin(layout);
  TRY_LET(link, run_loop(ask_for_link(std::move(server), std::move(body))));
  if (format == Format::json) return print(json::serialize(link) + "\n");
  if (isatty(STDOUT_FILENO) == 1) {
    tell(fmt::format("open this link within {} minutes; it works once", console_link_time / 1min));
  }
  return print(printable(text_of(link, "url")) + "\n");
}

}  // namespace airlock::cli
