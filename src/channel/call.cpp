// Both halves of a call.
#include "channel/call.h"

#include <array>

#include "base/text.h"
#include "channel/reply_limit.h"
#include "channel/server.h"

namespace airlock::channel {
namespace {

constexpr size_t max_failure_text = 8 * KiB;

// Any other code crosses as INTERNAL: a guest must not be able to say that its sandbox is gone.
constexpr auto failure_kinds = std::to_array<std::pair<Code, pb::Failure::Kind>>({
    {Code::invalid_argument, pb::Failure::INVALID_ARGUMENT},
    {Code::unauthenticated, pb::Failure::UNKNOWN_USER},
    {Code::not_found, pb::Failure::NOT_FOUND},
    {Code::already_exists, pb::Failure::ALREADY_EXISTS},
    {Code::forbidden, pb::Failure::FORBIDDEN},
    {Code::exhausted, pb::Failure::EXHAUSTED},
    {Code::no_space, pb::Failure::NO_SPACE},
    {Code::too_large, pb::Failure::TOO_LARGE},
    {Code::unsupported, pb::Failure::UNSUPPORTED},
    {Code::timeout, pb::Failure::TIMEOUT},
    {Code::conflict, pb::Failure::CONFLICT},
});

Error to_error(const pb::Failure& failure) {
  Error error{Code::internal, printable(failure.message(), max_failure_text)};
  for (const auto& [code, kind] : failure_kinds) {
    if (kind == failure.kind()) error.code = code;
  }
  return error;
}

Result<Incoming> decode_reply(const std::string& encoded) {
  if (const auto bounded = check_reply_fields(encoded); !bounded) {
    return fail(Code::protocol, "from the guest: {}", bounded.error().message);
  }
  pb::Reply reply;
  if (!reply.ParseFromString(encoded)) {
    return fail(Code::protocol, "from the guest: a reply is malformed");
  }
  if (reply.has_failure()) return Failure(to_error(reply.failure()));
  return reply;
}

}  // namespace

Task<Result<void>> send_request(Stream& stream, const pb::Request& request) {
  const std::string encoded = request.SerializeAsString();
  co_return co_await stream.send(FrameKind::message, encoded);
}

Task<Result<Incoming>> receive(Stream& stream) {
  CO_TRY_LET(frame, co_await stream.receive());
  if (!frame) co_return End{};
  if (frame->kind != FrameKind::message) co_return std::move(*frame);
  co_return decode_reply(frame->payload);
}

Task<Result<pb::Reply>> receive_reply(Stream& stream, pb::Reply::AnswerCase expected) {
  CO_TRY_LET(incoming, co_await receive(stream));
  auto* reply = std::get_if<pb::Reply>(&incoming);
  if (reply == nullptr || reply->answer_case() != expected) {
    co_return fail(Code::protocol, "the guest did not send the reply that was due");
  }
  co_return std::move(*reply);
}

Task<Result<pb::Request>> receive_request(Stream& stream) {
  CO_TRY_LET(frame, co_await stream.receive());
  pb::Request request;
  if (!frame || frame->kind != FrameKind::message || !request.ParseFromString(frame->payload)) {
    co_return fail(Code::protocol, "the call does not begin with a request");
  }
  co_return request;
}

Task<Result<void>> send_reply(Stream& stream, const pb::Reply& reply) {
  const std::string encoded = reply.SerializeAsString();
  // A field takes two bytes at least.
  if (encoded.size() > 2 * max_message_fields) CO_TRY(check_reply_fields(encoded));
  co_return co_await stream.send(FrameKind::message, encoded);
}

pb::Reply failure_reply(const Error& error) {
  pb::Reply reply;
  pb::Failure& failure = *reply.mutable_failure();
  failure.set_message(error.message.substr(0, max_failure_text));
  for (const auto& [code, kind] : failure_kinds) {
    if (code == error.code) failure.set_kind(kind);
  }
  return reply;
}

}  // namespace airlock::channel
