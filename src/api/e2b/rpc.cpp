#include "api/e2b/rpc.h"

#include <algorithm>

namespace airlock::api {
namespace {

Task<Result<void>> run(Conversation& client, Guest& guest, const RpcMethod& method) {
  CO_TRY_LET(options, parse_rpc_options(client.request().headers));
  Rpc rpc{client, guest, options};
  auto deadline =
      method.kind == RpcKind::unary ? patient_deadline(guest_work_time) : Deadline::max();
  if (options.timeout) deadline = std::min(deadline, deadline_in(*options.timeout));
  co_return co_await guest.attend(
      client, with_deadline(method.answer(rpc), deadline, "the call did not end by its deadline"));
}

}  // namespace

Task<Result<json::object>> Rpc::read_framed() const {
  co_return co_await FrameReader(client.body(), max_body_bytes).only();
}

Task<Result<void>> serve_rpc(Conversation& client, Guest& guest,
                             std::span<const RpcMethod> methods) {
  const auto& request = client.request();
  const auto method = std::ranges::find(methods, request.segments.back(), &RpcMethod::name);
  if (method == methods.end()) {
    const Error error{Code::unsupported, "there is no method " + printable(request.path, 256)};
    co_return co_await client.respond(unary_error(error));
  }
  if (const auto codec = check_codec(request.headers, method->kind); !codec) {
    auto response = unary_error(codec.error());
    response.status = 415;
    co_return co_await client.respond(std::move(response));
  }

  auto done = co_await run(client, guest, *method);
  if (done || done.error().code == Code::gone) co_return done;
  if (method->kind == RpcKind::unary) {
    co_await client.refuse(unary_error(done.error()));
  } else if (client.has_begun()) {
    co_await client.break_off(end_frame(done.error()));
  } else {
    co_await client.refuse({200, {{"Content-Type", connect_stream_type}}, end_frame(done.error())});
  }
  co_return ok();
}

}  // namespace airlock::api
