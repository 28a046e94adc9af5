#include "api/airlock/routes.h"
#include "api/ports/guest_port.h"
#include "base/text.h"

namespace airlock::api {

Task<Result<void>> open_tunnel(ControlCall& call) {
  const net::Headers& headers = call.client.request().headers;
  const uint16_t port = parse_integer<uint16_t>(call.captures[1]).value_or(0);
  if (port == 0) co_return fail(Code::invalid_argument, "the port must be from 1 to 65535");
  if (!headers.lists("Connection", "upgrade") || !headers.lists("Upgrade", "tcp")) {
    co_return fail(Code::invalid_argument, "send Connection: Upgrade and Upgrade: tcp");
  }
  CO_TRY_LET(sandbox, co_await call.sandbox());
  const auto guest = co_await dial_guest(call.services, sandbox.id, port, Loopback::reached);
  // A 404 would say that the sandbox is no more.
  if (!guest && guest.error().code == Code::not_found) {
    co_return fail(Code::conflict, "nothing listens on port {} of sandbox {}", port,
                   sandbox.id.str());
  }
  if (!guest) co_return Failure(guest.error());
  const auto join = [&]() -> Task<Result<void>> {
    CO_TRY_LET(client, co_await call.client.upgrade("tcp"));
    co_await net::splice(*client, **guest);
    co_return ok();
  };
  co_return co_await while_it_runs(call.services, sandbox.id, join());
}

}  // namespace airlock::api
