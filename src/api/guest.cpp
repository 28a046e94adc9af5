#include "api/guest.h"

#include "base/on_exit.h"

namespace airlock::api {
namespace {

constexpr auto too_slow = "the sandbox did not answer in time";

Deadline deadline_after(std::optional<Duration> wait) {
  return wait ? patient_deadline(*wait) : Deadline::max();
}

// Sends the bytes. It ends only to say why no reply is worth waiting for any longer.
Task<Error> pump(channel::Stream& stream, net::BodyReader& source, std::optional<Duration> wait,
                 bool& finished) {
  while (true) {
    const auto piece = co_await source.read();
    if (!piece) co_return piece.error();
    if (piece->empty()) {
      stream.finish();
      finished = true;
      break;
    }
    const auto sent = co_await with_deadline(stream.send(channel::FrameKind::data, *piece),
                                             deadline_after(wait), too_slow);
    if (!sent && sent.error().code == Code::timeout) co_return sent.error();
    if (!sent) break;  // The reply will say why.
  }
  co_await sleep_until(deadline_after(wait));
  co_return Error{Code::timeout, too_slow};
}

// Listens while it sends, so that a refusal or the sandbox's end is heard at once.
Task<Result<pb::Reply>> feed(channel::Stream& stream, net::BodyReader& source,
                             pb::Reply::AnswerCase expected, std::optional<Duration> wait) {
  bool finished = false;
  std::optional<Error> stopped;
  auto reply = co_await unless(store(pump(stream, source, wait, finished), stopped),
                               channel::receive_reply(stream, expected));
  if (stopped) co_return Failure(std::move(*stopped));
  if (*reply && !finished) co_return unexpected_answer();
  co_return std::move(*reply);
}

}  // namespace

Failure unexpected_answer() { return fail(Code::protocol, "the sandbox answered out of turn"); }

Task<Result<channel::Incoming>> await_incoming(channel::Stream& stream, Duration wait) {
  return with_deadline(channel::receive(stream), patient_deadline(wait), too_slow);
}

Task<Result<pb::Reply>> await_reply(channel::Stream& stream, pb::Reply::AnswerCase expected,
                                    Duration wait) {
  return with_deadline(channel::receive_reply(stream, expected), patient_deadline(wait), too_slow);
}

Task<Result<void>> Guest::attend(Conversation& client, Task<Result<void>> work) {
  std::optional<Result<void>> done;
  std::optional<Error> end;
  const auto interruption = [&]() -> Task<void> {
    end = co_await unless(client.client_gone(), services_.end_watch.until_ended(id_, &openings_));
  };
  co_await race(store(std::move(work), done), interruption());
  if (done) co_return std::move(*done);
  co_return Failure(end.value_or(Error{Code::unavailable, "the client has left"}));
}

Task<Result<GuestStream>> Guest::open() {
  ++openings_;
  const OnExit leave([this] { --openings_; });
  co_return co_await services_.sandboxes.open(id_, use_);
}

Task<Result<GuestStream>> Guest::call(pb::Request request) {
  CO_TRY_LET(stream, co_await open());
  CO_TRY(co_await with_deadline(channel::send_request(*stream, request),
                                patient_deadline(guest_answer_time), too_slow));
  co_return std::move(stream);
}

Task<Result<pb::Reply>> Guest::ask(pb::Request request, pb::Reply::AnswerCase expected,
                                   Duration wait) {
  CO_TRY_LET(stream, co_await call(std::move(request)));
  co_return co_await await_reply(*stream, expected, wait);
}

Task<Result<RunningProcess>> Guest::follow(pb::Request request) {
  CO_TRY_LET(stream, co_await call(std::move(request)));
  CO_TRY_LET(reply, co_await await_reply(*stream, pb::Reply::kStarted));
  co_return RunningProcess{std::move(stream), reply.started().pid()};
}

Task<Result<void>> Guest::write_input(pb::WriteInput target, net::BodyReader& input) {
  pb::Request request;
  *request.mutable_write_input() = std::move(target);
  CO_TRY_LET(stream, co_await call(std::move(request)));
  CO_TRY(co_await await_reply(*stream, pb::Reply::kDone));
  CO_TRY(co_await feed(*stream, input, pb::Reply::kDone, std::nullopt));
  co_return ok();
}

Task<Result<pb::Entry>> Guest::write_file(pb::WriteFile target, net::BodyReader& contents) {
  pb::Request request;
  *request.mutable_write_file() = std::move(target);
  CO_TRY_LET(stream, co_await call(std::move(request)));
  CO_TRY_LET(reply, co_await feed(*stream, contents, pb::Reply::kEntry, guest_work_time));
  co_return std::move(*reply.mutable_entry());
}

Task<Result<ProcessEvent>> next_event(RunningProcess& process, Duration keepalive) {
  auto received = co_await unless(sleep_for(keepalive), channel::receive(*process.stream));
  if (!received) co_return Silence{};
  CO_TRY_LET(incoming, std::move(*received));
  if (auto* frame = std::get_if<channel::Frame>(&incoming)) {
    if (frame->kind == channel::FrameKind::data) co_return unexpected_answer();
    co_return ProcessOutput{frame->kind, std::move(frame->payload)};
  }
  const auto* reply = std::get_if<pb::Reply>(&incoming);
  if (reply == nullptr || !reply->has_ended()) co_return unexpected_answer();
  co_return reply->ended();
}

}  // namespace airlock::api
