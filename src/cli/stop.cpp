#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/file.h"
#include "base/json.h"
#include "base/program.h"
#include "cli/serve.h"
#include "model/access.h"
#include "net/client.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {
namespace {

constexpr auto patience = 10min;

// A server that is still starting answers 503.
Task<Result<void>> ask_to_stop(std::string url, std::string admin_key) {
  CO_TRY_LET(client, net::Client::for_url(url));
  net::Request request{.method = "POST", .target = "/airlock/v1/stop"};
  request.headers.set("X-API-KEY", admin_key);
  const auto deadline = deadline_in(patience);
  for (;;) {
    CO_TRY_LET(response, co_await client.fetch(request, deadline));
    if (response.status == 204) co_return ok();
    if (response.status != 503) {
      const auto body = parse_json_object(response.body).value_or(json::object());
      co_return fail(Code::internal, "{}",
                     printable(Fields(body).string("message").value_or(response.body)));
    }
    co_await sleep_for(200ms);
  }
}

Result<void> stop_local_server(const Layout& layout, pid_t pid) {
  const auto server = open_process(pid);
  if (!server) return {};
  const auto deadline = deadline_in(patience);
  for (;;) {
    const auto access = read_file(layout.access()).and_then(&parse_access);
    const auto asked =
        access ? run_loop(ask_to_stop(access->url, access->admin_key)) : Failure(access.error());
    if (asked) break;
    // One that is setting itself up has yet to say where it listens.
    const auto code = asked.error().code;
    if ((code != Code::not_found && code != Code::unavailable) || steady_now() > deadline)
      return asked;
    if (wait_for_exit(*server, deadline_in(200ms))) break;
  }
  if (!wait_for_exit(*server, deadline))
    return fail(Code::timeout, "process {} has not ended", pid);
  return {};
}

}  // namespace

Result<void> stop(const Layout& named, bool named_by_flag) {
  const char* url = std::getenv("E2B_API_URL");
  const char* admin_key = std::getenv("AIRLOCK_ADMIN_KEY");
  if (!named_by_flag && url != nullptr && admin_key != nullptr && *admin_key != '\0') {
    return run_loop(ask_to_stop(url, admin_key));
  }

  std::error_code error;
  const Layout layout{std::filesystem::canonical(named.root, error)};
  if (!error && access(layout.root.c_str(), X_OK) != 0) {
    return fail(Code::forbidden, "cannot read {}: use sudo, or join the airlock group",
                layout.root);
  }
  if (error || !exists(layout.server_lock())) {
    return fail(Code::not_found, "no server has run on {}: name its data directory with --data-dir",
                named.root);
  }
  const auto server = supervisor::running_server(layout);
  if (server) TRY(stop_local_server(layout, *server));
  if (geteuid() != 0) {
    return server
               ? ok()
               : fail(Code::forbidden, "no server is running, and only root can end what one left");
  }
  const auto lock = supervisor::lock_as_server(layout);
  return lock ? supervisor::take_down(layout) : Failure(lock.error());
}

}  // namespace airlock::cli
