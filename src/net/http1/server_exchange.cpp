#include "net/http1/server_exchange.h"

#include "base/on_exit.h"
#include "base/units.h"

namespace airlock::net::http1 {
namespace {

constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";

// After an error, a body up to this size is cheaper to skip than a new connection is to make.
constexpr uint64_t small_body = 64 * KiB;

}  // namespace

ServerExchange::ServerExchange(Connection& connection, Parsed<RequestHead> request,
                               Duration body_silence)
    : connection_(connection),
      request_(std::move(request)),
      decoder_(request_.framing),
      body_silence_(body_silence),
      continue_owed_(!decoder_.done() && request_.version == Version::http11 &&
                     request_.head.headers.lists("Expect", "100-continue")) {}

Task<Reuse> ServerExchange::settle() {
  if (stage_ == Stage::upgraded) co_return Reuse::close;
  if (stage_ == Stage::unanswered) {
    co_await respond(error_response(500, "the server failed to answer the request"));
  }
  if (stage_ != Stage::answered) {
    abort();
    co_return Reuse::close;
  }
  if (request_.reuse == Reuse::keep_alive && co_await skip_body() == Reuse::keep_alive) {
    co_return Reuse::keep_alive;
  }
  co_await connection_.linger(deadline_in(linger_time));
  co_return Reuse::close;
}

Task<Reuse> ServerExchange::skip_body() {
  const Deadline deadline = deadline_in(linger_time);
  while (!decoder_.done()) {
    if (steady_now() > deadline || !co_await connection_.read_body(decoder_, deadline)) {
      co_return Reuse::close;
    }
  }
  co_return Reuse::keep_alive;
}

Task<Result<std::string_view>> ServerExchange::read() {
  if (std::exchange(continue_owed_, false)) CO_TRY(co_await connection_.send(go_on));
  auto piece = co_await connection_.read_body(
      decoder_, body_may_be_silent_ ? Deadline::max() : deadline_in(body_silence_));
  if (!piece) body_failed_ = true;
  co_return piece;
}

std::optional<uint64_t> ServerExchange::stated_length() const {
  return request_.framing.stated_length();
}

Result<std::string> ServerExchange::start_response(const ResponseHead& head, Framing framing) {
  if (stage_ != Stage::unanswered) return fail(Code::conflict, "the request has been answered");
  if (!status_has_body(head.status)) framing = {};

  const bool refuses_body = !decoder_.done() && head.status >= 300 &&
                            (continue_owed_ || stated_length().value_or(UINT64_MAX) > small_body);
  if (refuses_body || body_failed_) request_.reuse = Reuse::close;
  TRY_LET(text, format_response(head, framing, request_.reuse));
  if (std::exchange(continue_owed_, false) && !refuses_body) text.insert(0, go_on);

  stage_ = Stage::streaming;
  sends_body_ = request().method != "HEAD" && status_has_body(head.status);
  encoder_ = BodyEncoder(sends_body_ ? framing : Framing{});
  return std::move(text);
}

Task<Result<void>> ServerExchange::respond(Response response) {
  CO_TRY_LET(head, start_response({response.status, std::move(response.headers)},
                                  Framing::sized(response.body.size())));
  OnExit unfinished([this] { abort(); });
  if (!sends_body_) response.body.clear();
  CO_TRY(co_await connection_.send(head, response.body, {}, deadline_in(body_silence_)));
  unfinished.dismiss();
  stage_ = Stage::answered;
  co_return ok();
}

Task<Result<void>> ServerExchange::begin(ResponseHead head, std::optional<uint64_t> length) {
  auto framing = Framing::sized_or_chunked(length);
  if (!length && request_.version == Version::http10) framing = {Framing::Kind::until_close};
  CO_TRY_LET(text, start_response(head, framing));
  OnExit unfinished([this] { abort(); });
  CO_TRY(co_await connection_.send(text));
  unfinished.dismiss();
  co_return ok();
}

Result<void> ServerExchange::check_streaming() const {
  if (stage_ == Stage::streaming) return ok();
  if (stage_ == Stage::aborted) return fail(Code::unavailable, "the connection was closed");
  return fail(Code::conflict, "no response is being streamed");
}

Task<Result<void>> ServerExchange::write(std::string_view bytes) {
  CO_TRY(check_streaming());
  OnExit unfinished([this] { abort(); });
  if (sends_body_) CO_TRY(co_await connection_.send_piece(encoder_, bytes));
  unfinished.dismiss();
  co_return ok();
}

Task<Result<void>> ServerExchange::end() {
  CO_TRY(check_streaming());
  OnExit unfinished([this] { abort(); });
  CO_TRY_LET(last, encoder_.finish());
  CO_TRY(co_await connection_.send(last));
  unfinished.dismiss();
  stage_ = Stage::answered;
  co_return ok();
}

Task<Result<StreamPtr>> ServerExchange::upgrade(Headers headers) {
  if (stage_ != Stage::unanswered) co_return fail(Code::conflict, "the request has been answered");
  if (!decoder_.done()) co_return fail(Code::invalid_argument, "an upgrade cannot have a body");
  CO_TRY_LET(head, format_interim({101, std::move(headers)}));
  stage_ = Stage::upgraded;
  CO_TRY(co_await connection_.send(head, {}, {}, deadline_in(body_silence_)));
  co_return connection_.as_stream();
}

void ServerExchange::abort() {
  stage_ = Stage::aborted;
  // In HTTP/1.0 a plain close is how a body ends.
  if (request_.version == Version::http10) connection_.reset();
  connection_.close();
}

Task<void> refuse(Connection& connection, int status, std::string message) {
  const auto response = error_response(status, message);
  const auto head = format_response({status, response.headers},
                                    Framing::sized(response.body.size()), Reuse::close);
  const Deadline deadline = deadline_in(linger_time);
  if (co_await connection.send(head.value(), response.body, {}, deadline)) {
    co_await connection.linger(deadline);
  }
}

}  // namespace airlock::net::http1
