#include "api/mcp/route.h"

#include "api/bearer_key.h"
#include "api/mcp/protocol.h"
#include "api/mcp/toolbox.h"
#include "base/condition.h"
#include "base/text.h"

namespace airlock::api {
namespace {

using namespace mcp;

// For proxies, and for clients whose patience starts anew with each word of progress.
constexpr std::chrono::seconds keepalive = 5s;

Task<Result<Caller>> admit(Services& services, const net::Headers& headers) {
  const auto origin = headers.get("Origin");
  if (origin && !is_own_origin(*origin, services.domain)) {
    co_return fail(Code::forbidden, "a page of {} may not call /mcp", printable(*origin, 256));
  }
  const std::string key = api_or_bearer_key(headers);
  if (key.empty()) {
    co_return fail(Code::unauthenticated, "send a project's key, as `Authorization: Bearer KEY`");
  }
  CO_TRY_LET(caller, co_await services.accounts.authenticate(key));
  if (!caller.is_admin()) co_return caller;
  co_return fail(Code::forbidden, "this route takes a project's key, not the administrator's");
}

Task<Result<void>> refuse(Conversation& client, const Refusal& refusal) {
  return client.respond_json(refusal.status, refusal.reply());
}

std::string event_of(const json::object& message) {
  return fmt::format("event: message\ndata: {}\n\n", json::serialize(message));
}

// Ends when the client has left, or once `done` is set and no write is half made.
Task<void> keep_alive(Conversation& client, const Message& request, const bool& done,
                      Condition& changed) {
  for (int64_t seconds = keepalive.count(); !done; seconds += keepalive.count()) {
    if (co_await changed.wait_until(deadline_in(keepalive)) || done) break;
    const bool is_asked = !request.progress_token.is_null();
    const std::string event = is_asked ? event_of(progress_of(request, seconds)) : ":\n\n";
    if (!co_await client.write(event)) break;
  }
}

Task<std::optional<json::object>> call_with_progress(const Tool& tool, ToolCall& call,
                                                     const Message& request) {
  std::optional<json::object> result;
  bool done = false;
  Condition changed;
  const auto work = [&]() -> Task<void> {
    result = co_await call_tool(tool, call);
    done = true;
    changed.notify_all();
    co_await sleep_for(farewell_time);
  };
  co_await race(work(), keep_alive(call.control.client, request, done, changed));
  co_return result;
}

// A client cancels a call by leaving.
Task<Result<void>> answer_call(ControlCall& control, const Grant& grant, const Message& request) {
  Conversation& client = control.client;
  const Tool* tool = find_tool(request.tool);
  if (tool == nullptr) {
    const auto message = "there is no tool " + printable(request.tool, 128);
    co_return co_await refuse(client, {request.id, Fault::bad_parameters, message, {}, 200});
  }
  ToolCall call{control, grant, request.arguments};
  const bool streams = client.request().headers.lists("Accept", "text/event-stream");
  std::optional<json::object> result;
  if (streams) {
    const net::ResponseHead head{200,
                                 {{"Content-Type", "text/event-stream"},
                                  {"Cache-Control", "no-store"},
                                  {"X-Accel-Buffering", "no"}}};
    CO_TRY(co_await client.begin(head, std::nullopt));
    auto ended = co_await unless(client.client_gone(), call_with_progress(*tool, call, request));
    if (ended) result = std::move(*ended);
  } else {
    result = co_await unless(client.client_gone(), call_tool(*tool, call));
  }
  co_await stop_what_runs(call);
  if (!result) co_return fail(Code::unavailable, "the client has left");
  auto reply = reply_to(request, std::move(*result));
  if (streams) co_return co_await client.end_with(event_of(reply));
  co_return co_await client.respond_json(200, std::move(reply));
}

}  // namespace

Task<Result<void>> serve_mcp(Services& services, Conversation& client) {
  const net::RequestHead& head = client.request();
  const auto caller = co_await admit(services, head.headers);
  if (!caller && caller.error().code == Code::unauthenticated) {
    auto response = error_response(caller.error());
    response.headers.set("WWW-Authenticate", "Bearer");
    co_return co_await client.respond(std::move(response));
  }
  CO_TRY(caller);
  if (head.method != "POST") co_return co_await client.respond(wrong_method("POST"));
  CO_TRY_LET(text, co_await client.body().read_all(max_body_bytes));
  const auto request = parse_rpc(text);
  if (!request) co_return co_await refuse(client, request.error());
  if (!request->wants_reply()) co_return co_await client.respond({.status = 202});
  if (const auto refusal = check_headers(*request, head.headers)) {
    co_return co_await refuse(client, *refusal);
  }
  const auto grant = Grant::parse(head.query, services.networks.groups());
  if (!grant) {
    const auto message = "this MCP server's options are wrong: " + message_of(grant.error());
    co_return co_await refuse(client, {request->id, Fault::bad_parameters, message, {}, 200});
  }

  json::object result;
  if (request->kind == Message::Kind::call_tool) {
    ControlCall control{services, client, *caller};
    co_return co_await answer_call(control, *grant, *request);
  }
  if (request->kind == Message::Kind::list_tools) {
    result = list_tools(*grant);
  } else if (request->kind != Message::Kind::ping) {
    result = introduction(*request, instructions(*grant));
  }
  co_return co_await client.respond_json(200, reply_to(*request, std::move(result)));
}

}  // namespace airlock::api
