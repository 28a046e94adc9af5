#include "api/airlock/openapi.h"

#include "api/conversation.h"
#include "api/embedded.h"
#include "api/routing.h"

namespace airlock::api {
namespace {

net::Response with_version(std::string_view text) {
  auto document = parse_json_object(text);
  if (!document) return error_response({Code::internal, document.error().message});
  (*document)["info"].as_object()["version"] = AIRLOCK_VERSION;
  return json_response(200, std::move(*document));
}

}  // namespace

net::Response openapi_response(const net::RequestHead& request) {
  static const auto response = with_version(embedded_file("openapi.json").value_or(""));
  return method_of(request) == "GET" ? response : wrong_method("GET");
}

}  // namespace airlock::api
