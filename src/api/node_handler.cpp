#include "api/api.h"
#include "api/conversation.h"
#include "api/routing.h"
#include "base/digest.h"

namespace airlock::api {
namespace {

struct Owner {
  std::function<Result<void>()> check_ready;
  std::string admin_key;
  std::function<Task<Result<void>>()> stop_server;
};

Task<Result<void>> dispatch(const Owner& owner, Conversation& client) {
  const auto& request = client.request();
  if (match_path("/livez", request.segments)) {
    co_return co_await client.respond_json(200, json::object{{"live", true}});
  }
  if (match_path("/readyz", request.segments)) {
    CO_TRY(owner.check_ready());
    co_return co_await client.respond_json(200, json::object{{"ready", true}});
  }
  if (request.method != "POST" || !match_path("/airlock/v1/stop", request.segments)) {
    co_return fail(Code::invalid_argument, "this is a node: send requests to a control replica");
  }
  if (!secrets_equal(request.headers.get("X-API-KEY").value_or(""), owner.admin_key)) {
    co_return fail(Code::unauthenticated, "the key is not that of this node's data directory");
  }
  CO_TRY(co_await owner.stop_server());
  co_return co_await client.respond_no_content();
}

Task<void> serve(std::shared_ptr<const Owner> owner, net::Exchange& exchange) {
  Conversation client(exchange);
  const auto done = co_await dispatch(*owner, client);
  if (!done) co_await client.refuse(error_response(done.error()));
}

}  // namespace

net::Handler make_node_handler(std::function<Result<void>()> check_ready, std::string admin_key,
                               std::function<Task<Result<void>>()> stop_server) {
  const auto owner = std::make_shared<const Owner>(
      Owner{std::move(check_ready), std::move(admin_key), std::move(stop_server)});
  return [owner](net::Exchange& exchange) { return serve(owner, exchange); };
}

}  // namespace airlock::api
