#include "api/e2b/envd.h"

#include <array>

#include "api/e2b/envd_json.h"
#include "api/e2b/file_request.h"
#include "api/e2b/files.h"
#include "api/e2b/rpc.h"
#include "api/input.h"
#include "base/digest.h"

namespace airlock::api {
namespace {

Task<Result<Sandbox>> find_signer(Services& services, const std::optional<Sandbox>& named,
                                  const FileSignature& signature) {
  const auto matches = [&](const std::string& token) { return signature.is_made_with(token); };
  auto signer = named ? Result<Sandbox>(*named)
                      : missing_as_gone(co_await services.sandboxes.find_by_token_that(matches));
  if (!signer && signer.error().code != Code::gone) co_return signer;
  if (!signer || !matches(signer->access_token)) {
    co_return fail(Code::unauthenticated, "invalid signature, or its sandbox has ended");
  }
  if (signature.has_expired(wall_now())) {
    co_return fail(Code::unauthenticated, "signature is already expired");
  }
  co_return signer;
}

// Finds the sandbox by its name, its token or a signature, and checks that the caller may use it.
Task<Result<Sandbox>> admit(Services& services, const net::RequestHead& request,
                            const Destination& destination) {
  std::optional<Sandbox> named;
  if (destination.sandbox) {
    CO_TRY_LET(found, co_await find_named(services, *destination.sandbox));
    // Anybody may ask this, but only its token wakes a sandbox.
    if (match_path("/health", request.segments)) {
      const auto token = request.headers.get("X-Access-Token").value_or("");
      if (found.wanted == Wanted::running || secrets_equal(token, found.access_token))
        co_return found;
      co_return fail(Code::gone, "the sandbox is paused");
    }
    named = std::move(found);
  }
  if (const auto token = request.headers.get("X-Access-Token"); token && !token->empty()) {
    if (!named) {
      co_return missing_as_gone(co_await services.sandboxes.find_by_token(std::string(*token)));
    }
    if (secrets_equal(*token, named->access_token)) co_return *named;
    co_return fail(Code::unauthenticated, "X-Access-Token is not this sandbox's token");
  }
  CO_TRY_LET(signature, FileSignature::of(request));
  if (!signature) co_return fail(Code::unauthenticated, "the X-Access-Token header is missing");
  co_return co_await find_signer(services, named, *signature);
}

// It asks the guest, since the channel knows of a sandbox's death before the database does.
Task<Result<void>> get_health(Conversation& client, Guest& guest) {
  pb::Request request;
  request.mutable_ping();
  CO_TRY(co_await guest.ask(request, pb::Reply::kDone));
  co_return co_await client.respond_no_content();
}

Task<Result<void>> get_environment(Conversation& client, Guest& guest) {
  pb::Request request;
  request.mutable_get_environment();
  CO_TRY_LET(reply, co_await guest.ask(request, pb::Reply::kEnvironment));
  co_return co_await client.respond_json(200, pairs_json(reply.environment().variables()));
}

Task<Result<void>> get_metrics(Conversation& client, Guest& guest) {
  pb::Request request;
  request.mutable_get_metrics();
  CO_TRY_LET(reply, co_await guest.ask(request, pb::Reply::kMetrics));
  const auto& samples = reply.metrics().samples();
  if (samples.empty()) co_return unexpected_answer();
  co_return co_await client.respond_json(200, envd_metric_json(*samples.rbegin()));
}

Task<Result<void>> compose_files(Conversation& /*client*/, Guest& /*guest*/) {
  co_return fail(Code::unsupported, "Airlock does not support /files/compose: upload in one piece");
}

using Answer = Task<Result<void>> (*)(Conversation&, Guest&);

template <Answer answer>
Task<Result<void>> attended(Conversation& client, Guest& guest) {
  return guest.attend(client, answer(client, guest));
}

template <auto methods>
Task<Result<void>> service(Conversation& client, Guest& guest) {
  return serve_rpc(client, guest, methods());
}

struct Route {
  std::string_view method;
  std::string_view path;
  Answer answer;
};

constexpr auto routes = std::to_array<Route>({
    {"POST", "/process.Process/{}", service<process_methods>},
    {"POST", "/filesystem.Filesystem/{}", service<filesystem_methods>},
    {"GET", "/files", attended<download_file>},
    {"POST", "/files", attended<upload_files>},
    {"POST", "/files/compose", compose_files},
    {"GET", "/health", attended<get_health>},
    {"GET", "/envs", attended<get_environment>},
    {"GET", "/metrics", attended<get_metrics>},
});

Task<Result<void>> dispatch(Services& services, Conversation& client,
                            const Destination& destination) {
  const auto& request = client.request();
  CO_TRY_LET(admitted, co_await admit(services, request, destination));
  CO_TRY_LET(sandbox, missing_as_gone(co_await services.sandboxes.wake(admitted)));
  Guest guest(services, sandbox.id);
  std::vector<std::string> allowed;
  for (const auto& route : routes) {
    if (!match_path(route.path, request.segments)) continue;
    if (route.method == method_of(request)) co_return co_await route.answer(client, guest);
    allowed.emplace_back(route.method);
  }
  if (!allowed.empty()) co_return co_await client.respond(wrong_method(join(allowed, ", ")));
  co_return fail(Code::not_found, "there is no route {}", printable(request.path, 256));
}

}  // namespace

Result<Sandbox> missing_as_gone(Result<Sandbox> found) {
  if (!found && means_no_sandbox(found.error())) found.error().code = Code::gone;
  return found;
}

Task<Result<Sandbox>> find_named(Services& services, std::string name) {
  const auto id = sandbox_id(name);
  if (!id) co_return missing_as_gone(Failure(id.error()));
  co_return missing_as_gone(co_await services.sandboxes.find_by_id(*id));
}

net::Response sandbox_not_found(const Destination& destination) {
  json::object body = {{"code", 502}, {"message", "The sandbox was not found"}};
  if (destination.sandbox) body["sandboxId"] = printable(*destination.sandbox, 64);
  return json_response(502, body);
}

Task<void> serve_sandbox(Services& services, Conversation& client, Destination destination) {
  const auto done = co_await dispatch(services, client, destination);
  if (done) co_return;
  co_await client.refuse(done.error().code == Code::gone ? sandbox_not_found(destination)
                                                         : error_response(done.error()));
}

}  // namespace airlock::api
