#include "cluster/calls.h"

#include <boost/json/parse.hpp>

#include "cluster/messages.h"

namespace airlock::cluster {
namespace {

constexpr size_t max_body_bytes = 256 * MiB;

Task<Outcome> open_and_converse(Dialer& dialer, Message request) {
  CO_TRY_LET(stream, co_await dialer.open());
  co_return co_await converse(*stream, std::move(request));
}

}  // namespace

Task<Result<void>> send_message(channel::Stream& stream, Message message) {
  CO_TRY(co_await stream.send(channel::FrameKind::data, json::serialize(message.body)));
  co_return co_await stream.send(channel::FrameKind::message, message.head);
}

Task<Result<Message>> receive_message(channel::Stream& stream) {
  for (std::string text;;) {
    CO_TRY_LET(frame, co_await stream.receive());
    if (!frame) co_return fail(Code::unavailable, "the call was cut off");
    if (frame->kind != channel::FrameKind::message) {
      text += frame->payload;
      if (text.size() > max_body_bytes) co_return fail(Code::protocol, "a message is too long");
      continue;
    }
    json::parse_options options;
    options.allow_invalid_utf8 = true;
    boost::system::error_code error;
    json::value body = json::parse(text, error, {}, options);
    if (error) co_return fail(Code::protocol, "a message is not JSON");
    co_return Message{std::move(frame->payload), std::move(body)};
  }
}

Message reply_of(Result<json::value> outcome) {
  if (outcome) return {"result", std::move(*outcome)};
  return {"error", encode(outcome.error())};
}

Task<Outcome> converse(channel::Stream& stream, Message request) {
  CO_TRY(co_await send_message(stream, std::move(request)));
  CO_TRY_LET(reply, co_await receive_message(stream));
  if (reply.head == "result") co_return Outcome(tl::in_place, tl::in_place, std::move(reply.body));
  CO_TRY_LET(error, decode<Error>(reply.body));
  co_return Outcome(tl::in_place, Failure(std::move(error)));
}

Task<Outcome> make_call(Dialer& dialer, Message request, Duration limit) {
  return with_deadline(open_and_converse(dialer, std::move(request)), patient_deadline(limit),
                       "it did not answer in time");
}

}  // namespace airlock::cluster
