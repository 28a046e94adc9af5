#include "api/monitoring/metrics_route.h"

#include "api/routing.h"
#include "control/control.h"
#include "control/gauges.h"

namespace airlock::api {
namespace {

std::string key_in(const net::Headers& headers) {
  if (const auto key = headers.get("X-API-KEY")) return std::string(*key);
  constexpr std::string_view scheme = "Bearer ";
  const auto value = headers.get("Authorization").value_or("");
  if (!net::equals_ignoring_case(value.substr(0, scheme.size()), scheme)) return "";
  return std::string(trim(value.substr(scheme.size())));
}

Task<Result<void>> answer(control::Control& control, Conversation& client) {
  const std::string key = key_in(client.request().headers);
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
