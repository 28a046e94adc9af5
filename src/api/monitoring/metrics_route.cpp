#include "api/monitoring/metrics_route.h"

#include "api/bearer_key.h"
#include "api/routing.h"
#include "control/control.h"
#include "control/gauges.h"

namespace airlock::api {
namespace {

Task<Result<void>> answer(control::Control& control, Conversation& client) {
  const std::string key = api_or_bearer_key(client.request().headers);
  if (key.empty()) {
    co_return fail(Code::unauthenticated, "give an API key, in X-API-KEY or as a bearer token");
  }
  CO_TRY(co_await control.accounts().authenticate(key));
  if (method_of(client.request()) != "GET") co_return co_await client.respond(wrong_method("GET"));

  metrics::Page page;
  page.begin({"airlock_build_info", "The server's version.", {"version"}}, "gauge");
  page.add({AIRLOCK_VERSION}, 1);
  CO_TRY(co_await control::add_gauges(control, page));
  metrics::add_all(page);
  net::Response response{200, {{"Content-Type", metrics::Page::content_type}}, page.text()};
  co_return co_await client.respond(std::move(response));
}

}  // namespace

Task<void> serve_metrics(control::Control& control, Conversation& client) {
  const auto done = co_await answer(control, client);
  if (!done) co_await client.refuse(error_response(done.error()));
}

}  // namespace airlock::api
