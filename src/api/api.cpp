#include "api/api.h"

#include "api/airlock/openapi.h"
#include "api/console/routes.h"
#include "api/control_routes.h"
#include "api/e2b/envd.h"
#include "api/monitoring/metrics_route.h"
#include "api/monitoring/watched_exchange.h"
#include "api/ports/preview.h"
#include "api/routing.h"

namespace airlock::api {
namespace {

net::Response preflight_response() {
  return {204,
          {{"Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE"},
           {"Access-Control-Allow-Headers", "*, Authorization"},  // `*` leaves that one out.
           {"Access-Control-Max-Age", "7200"}}};
}

Task<void> serve(control::Control& control, std::shared_ptr<Services> services,
                 net::Exchange& plain) {
  const auto destination = destination_of(plain.request(), services->domain);
  WatchedExchange exchange(plain, destination.value_or(Destination()));
  Conversation client(exchange);
  if (!destination) {
    co_await client.refuse(error_response(destination.error()));
  } else if (const bool is_preview = destination->kind == Destination::Kind::preview;
             client.request().method == "OPTIONS" && !(is_preview && destination->by_host)) {
    co_await client.respond(preflight_response());
  } else if (is_preview) {
    co_await serve_preview(*services, exchange, *destination);
  } else if (destination->kind == Destination::Kind::envd) {
    co_await serve_sandbox(*services, client, *destination);
  } else if (match_path(metrics_path, client.request().segments)) {
    co_await serve_metrics(control, client);
  } else if (match_path(openapi_path, client.request().segments)) {
    co_await client.respond(openapi_response(client.request()));
  } else if (console_route_of(client.request())) {
    co_await serve_console(control, *services, client);
  } else {
    co_await serve_control(*services, client);
  }
  exchange.report();
}

}  // namespace

net::Handler make_handler(control::Control& control, std::string domain, Hooks hooks) {
  auto services = std::make_shared<Services>(
      Services{control.accounts(), control.sandboxes(), control.checkpoints(), control.networks(),
               control.templates(), control.builds(), control.secrets(), control.companions(),
               control.keys(), control.nodes(), std::move(domain), EndWatch(control.sandboxes()),
               std::move(hooks)});
  return
      [&control, services](net::Exchange& exchange) { return serve(control, services, exchange); };
}

Task<void> answer_not_ready(net::Exchange& exchange) {
  if (match_path("/livez", exchange.request().segments)) {
    std::ignore = co_await Conversation(exchange).respond_json(200, json::object{{"live", true}});
    co_return;
  }
  co_await Conversation(exchange).refuse(
      error_response({Code::unavailable, "the server is starting; try again shortly"}));
}

}  // namespace airlock::api
