#include "base/condition.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "gateway/inspect/relay.h"
#include "gateway/limits.h"
#include "net/http1/head.h"
#include "net/http1/reader.h"

namespace airlock::gateway {
namespace {

using namespace net::http1;
using Kind = Framing::Kind;

constexpr int max_interim_responses = 16;
constexpr size_t max_batch_bytes = 64 * KiB;

Reader reader_of(net::Stream& stream, std::string_view already_read = {}) {
  return Reader([&stream](std::span<char> room) { return stream.read_some(room); }, already_read);
}

Failure hung_up() { return fail(Code::gone, "the peer has hung up"); }

// Sends `head`, then the body with its framing written anew. Code::gone if `to` has hung up.
Task<Result<void>> pass_message(std::string head, Reader& from, Framing in, net::Stream& to,
                                Framing out, bool& begun, ReplyMask* mask = nullptr) {
  BodyDecoder decoder(in);
  BodyEncoder encoder(out);
  std::string batch = std::move(head);
  std::string masked;
  const auto add = [&](std::string_view piece) -> Result<void> {
    if (piece.empty()) return ok();
    TRY_LET(wrapping, encoder.wrap_piece(piece.size()));
    batch.append(wrapping.before).append(piece).append(wrapping.after);
    return ok();
  };
  const auto send = [&]() -> Task<Result<void>> {
    CO_TRY(add(std::exchange(masked, {})));
    if (batch.empty()) co_return ok();
    begun = true;
    if (!co_await to.write_all(batch)) co_return hung_up();
    batch.clear();
    co_return ok();
  };
  for (;;) {
    CO_TRY_LET(piece, decoder.take(from.unread()));
    if (!piece.empty() && mask == nullptr && batch.empty() && out.kind != Kind::chunked) {
      CO_TRY(encoder.wrap_piece(piece.size()));
      if (!co_await to.write_all(piece)) co_return hung_up();
      continue;
    }
    if (!piece.empty()) {
      if (mask == nullptr) CO_TRY(add(piece));
      while (mask != nullptr && !piece.empty()) {
        CO_TRY(mask->pass(piece, masked));
        if (masked.size() >= max_batch_bytes) CO_TRY(co_await send());
      }
      continue;
    }
    if (decoder.done()) break;
    CO_TRY(co_await send());
    CO_TRY_LET(count, co_await from.fill());
    if (count == 0) CO_TRY(decoder.take_end_of_input());
  }
  if (mask != nullptr) CO_TRY(mask->finish(masked));
  CO_TRY(add(std::exchange(masked, {})));
  batch += encoder.finish().value_or("");
  co_return co_await send();
}

// One task reads the guest and another the origin, for as long as the connection lasts. Starting
// and cancelling them for each request would cost more than all else that a request needs.
class Http1Relay {
 public:
  Http1Relay(Flow& flow, net::Stream& guest, std::string_view already_read, Origin origin)
      : flow_(flow),
        guest_(guest),
        from_guest_(reader_of(guest, already_read)),
        origin_(std::move(origin)) {
    if (origin_.stream) from_origin_ = reader_of(*origin_.stream);
  }

  Task<void> run() {
    flow_.reconsider = [this] {
      return !asked_ || (screened() && secrecy_.is_granted_by(flow_.rights()));
    };
    const OnExit leave([this] { flow_.reconsider = nullptr; });
    const Next next = co_await exchange_all();
    if (next == Next::tunnel) co_await tunnel();
    if (next != Next::close) co_return;
    asked_.reset();
    if (origin_.stream && request_sent_)
      co_await net::close_gently(*origin_.stream, deadline_in(1ms));
    origin_.stream.reset();
    co_await net::close_gently(guest_, patient_deadline(linger_time));
  }

 private:
  enum class Next { request, tunnel, close, reset };
  enum class Stage { idle, judging, forwarding };

  tl::expected<Request, Refusal> screened() const {
    return screen(flow_.rights(), flow_.destination(), *asked_);
  }

  Task<Next> exchange_all() {
    idle_until_ = origin_.stream ? deadline_in(idle_time) : opening_deadline();
    std::optional<Result<Next>> by_guest;
    std::optional<Result<Next>> by_origin;
    co_await unless(until_idle_too_long(),
                    race(store(pass_requests(), by_guest), store(pass_responses(), by_origin)));
    if (by_origin && *by_origin) co_return **by_origin;
    if (!by_origin && (!by_guest || *by_guest)) co_return by_guest.value_or(Next::close).value();

    if (response_begun_) co_return Next::reset;
    request_sent_ = false;
    if (by_origin) {
      co_return co_await answer(
          refusal_of(without_echoes(by_origin->error()), flow_.destination()));
    }
    if (by_guest->error().code != Code::invalid_argument) co_return Next::reset;
    co_return co_await refuse(malformed_request(by_guest->error().message));
  }

  Deadline opening_deadline() const {
    const uint16_t port = flow_.destination().port;
    const bool surely_http = port == egress::http_port || port == egress::https_port;
    return patient_deadline(surely_http || !origin_.refusal ? opening_time : sniffing_time);
  }

  // Requests only put the deadline off, so they need not wake this.
  Task<void> until_idle_too_long() {
    while (stage_ != Stage::idle || steady_now() < idle_until_) {
      co_await origin_left_.wait_until(stage_ == Stage::idle ? idle_until_
                                                             : deadline_in(idle_time));
    }
  }

  void enter(Stage stage) {
    stage_ = stage;
    stage_changed_.notify_all();
  }

  // Fails only by the guest's fault, while a request is being forwarded.
  Task<Result<Next>> pass_requests() {
    for (;;) {
      const auto text = co_await from_guest_.read_head(max_head_bytes);
      if (!text && text.error().code != Code::too_large) co_return Next::close;
      stage_ = Stage::judging;
      auto head = co_await admit(text);
      if (!head) co_return head.error();

      request_sent_ = response_begun_ = false;
      enter(Stage::forwarding);
      bool begun = false;
      const auto passed = co_await pass_message(std::move(*head), from_guest_, framing_,
                                                *origin_.stream, framing_, begun);
      // An origin that stops reading may still have an answer.
      if (!passed && passed.error().code != Code::gone) co_return Failure(passed.error());
      request_sent_ = passed.has_value();

      // The next request is read ahead, which is also how a guest that leaves is noticed.
      if (passed && from_guest_.unread().empty()) {
        const auto count = co_await from_guest_.fill();
        if (stage_ == Stage::idle && count.value_or(0) == 0) co_return Next::close;
        if (!count) co_return Failure(count.error());
        if (*count == 0) {
          reuse_ = Reuse::close;
          std::ignore = co_await origin_.stream->finish();
        }
      }
      while (stage_ != Stage::idle) co_await stage_changed_.wait();
    }
  }

  // Fails only by the origin's fault, or if the guest cannot be sent the response.
  Task<Result<Next>> pass_responses() {
    for (;;) {
      while (!origin_.stream) co_await stage_changed_.wait();
      Result<size_t> count;
      if (from_origin_->unread().empty()) count = co_await from_origin_->fill();
      while (stage_ == Stage::judging) co_await stage_changed_.wait();
      if (stage_ == Stage::idle) {
        // An origin that ends an idle connection ends the guest's too, as it would without us.
        // The other task may still be finishing the stream, so that is kept until both have ended.
        if (std::exchange(request_sent_, false)) co_return Next::close;
        origin_.stream.reset();
        idle_until_ = opening_deadline();
        origin_left_.notify_all();
        continue;
      }
      if (!count) co_return Failure(count.error());
      CO_TRY_LET(next, co_await pass_response());
      if (!request_sent_) co_return Next::close;
      if (next != Next::request) co_return next;
      asked_.reset();
      secrecy_ = {};
      idle_until_ = deadline_in(idle_time);
      enter(Stage::idle);
    }
  }

  // Gives the head for the origin, which is then connected. Otherwise the guest has been answered.
  Task<tl::expected<std::string, Next>> admit(Result<std::string_view> text) {
    using Answered = tl::unexpected<Next>;
    auto parsed = text.and_then(parse_raw_request);
    if (parsed) take_request(std::move(*parsed));
    if (origin_.refusal) co_return Answered(co_await answer(*origin_.refusal));
    if (!parsed) co_return Answered(co_await refuse(malformed_request(parsed.error().message)));

    auto request = screened();
    if (request && !origin_.stream) {
      auto stream = co_await origin_.connect();
      if (!stream)
        co_return Answered(co_await answer(refusal_of(stream.error(), flow_.destination())));
      origin_.stream = std::move(*stream);
      from_origin_ = reader_of(*origin_.stream);
      request = screened();
    }
    if (!request) co_return Answered(co_await refuse(request.error()));
    if (involves_secrets(flow_.rights(), flow_.destination())) {
      auto secrecy = co_await add_secrets(flow_, origin_.link, *request);
      if (!secrecy) co_return Answered(co_await refuse(secrecy.error()));
      secrecy_ = std::move(*secrecy);
    }
    auto head = head_for_origin(*request);
    if (!head) co_return Answered(co_await refuse(malformed_request(head.error().message)));
    flow_.record("http", "allowed", request->method, request->path());
    co_return std::move(*head);
  }

  void take_request(Parsed<RawRequest> parsed) {
    auto& [method, target, headers] = parsed.head;
    std::string authority(headers.get("Host").value_or(to_string(flow_.destination().host)));
    headers.remove("Host");
    version_ = parsed.version;
    reuse_ = parsed.reuse;
    framing_ = parsed.framing;
    wants_websocket_ = method == "GET" && version_ == Version::http11 && framing_.length == 0 &&
                       framing_.kind != Kind::chunked && headers.lists("Connection", "upgrade") &&
                       headers.lists("Upgrade", "websocket");
    asked_ = {std::move(method), std::move(target), std::move(authority), std::move(headers)};
  }

  Task<Next> refuse(Refusal refusal) {
    flow_.record("http", refusal.reason, asked_ ? asked_->method : "",
                 asked_ ? asked_->path() : "");
    return answer(std::move(refusal));
  }

  Task<Next> answer(Refusal refusal) {
    const auto [status, headers, body] = response_for(refusal);
    auto text = format_response({status, headers}, Framing::sized(body.size()), Reuse::close);
    if (!asked_ || asked_->method != "HEAD") text.value() += body;
    asked_.reset();
    co_return co_await guest_.write_all(*text) ? Next::close : Next::reset;
  }

  Result<std::string> head_for_origin(const Request& request) const {
    net::Headers headers{{"Host", request.authority}};
    for (const auto& [name, value] : request.headers) headers.add(name, value);
    if (wants_websocket_) headers.add("Upgrade", "websocket");
    return format_request(request.method, request.target, headers, framing_,
                          wants_websocket_ ? Reuse::upgrade : reuse_);
  }

  // It may quote what the origin sent.
  Error without_echoes(Error error) const {
    if (secrecy_.mask) error.message = secrecy_.mask->mask(error.message);
    return error;
  }

  Task<Result<Next>> pass_response() {
    for (int interim = 0; interim < max_interim_responses; ++interim) {
      CO_TRY_LET(text, co_await from_origin_->read_head(max_head_bytes));
      CO_TRY_LET(response, parse_response(text, asked_->method));
      net::ResponseHead& head = response.head;
      const bool is_websocket = wants_websocket_ && head.headers.lists("Upgrade", "websocket");
      screen_response(head.headers);
      if (secrecy_.mask) secrecy_.mask->mask_fields(head.headers);
      if (head.status >= 200) co_return co_await pass_final_response(std::move(response));

      if (head.status == 101 && !is_websocket) {
        co_return fail(Code::protocol, "it switched to a protocol that is not WebSocket");
      }
      if (head.status == 101 && secrecy_.mask) {
        CO_TRY(secrecy_.mask->prepare_for_websocket(head.headers));
      }
      if (head.status == 101) head.headers.add("Upgrade", "websocket");
      CO_TRY_LET(interim_head, format_interim(head));
      if (version_ == Version::http11) CO_TRY(co_await guest_.write_all(interim_head));
      if (head.status == 101) co_return Next::tunnel;
    }
    co_return fail(Code::protocol, "it sends interim responses without end");
  }

  Task<Result<Next>> pass_final_response(Parsed<net::ResponseHead> response) {
    Framing out = response.framing;
    ReplyMask* mask = out.kind == Kind::none ? nullptr : secrecy_.mask.get();
    if (mask != nullptr) CO_TRY(mask->prepare_for_body(response.head.headers));
    if (mask != nullptr && mask->changes_length() && out.kind == Kind::sized) out = {Kind::chunked};
    if (out.kind == Kind::chunked && version_ == Version::http10) out = {Kind::until_close};
    // The answer to HEAD states the length of the body that it leaves out.
    const auto length =
        parse_integer<uint64_t>(response.head.headers.get("Content-Length").value_or(""));
    const Framing stated = out.kind == Kind::none && length ? Framing::sized(*length) : out;
    const Reuse reuse =
        reuse_ == Reuse::close || out.kind == Kind::until_close ? Reuse::close : response.reuse;
    CO_TRY_LET(head, format_response(response.head, stated, reuse));
    CO_TRY(co_await pass_message(std::move(head), *from_origin_, response.framing, guest_, out,
                                 response_begun_, mask));
    co_return reuse == Reuse::close ? Next::close : Next::request;
  }

  Task<void> tunnel() {
    std::string early(from_origin_->unread());
    if (secrecy_.mask) {
      origin_.stream =
          masked_stream(std::move(origin_.stream), *secrecy_.mask, std::exchange(early, {}));
    }
    if (co_await guest_.write_all(early) &&
        co_await origin_.stream->write_all(from_guest_.unread())) {
      from_guest_.release();
      from_origin_->release();
      co_await net::splice(guest_, *origin_.stream);
    }
  }

  Flow& flow_;
  net::Stream& guest_;
  Reader from_guest_;
  Origin origin_;
  std::optional<Reader> from_origin_;  // Reads origin_.stream, while there is one.

  Stage stage_ = Stage::idle;
  Condition stage_changed_;
  Deadline idle_until_;
  Condition origin_left_;

  // Of the request under way.
  std::optional<Request> asked_;
  Secrecy secrecy_;
  Version version_ = Version::http11;
  Reuse reuse_ = Reuse::keep_alive;
  Framing framing_;
  bool wants_websocket_ = false;
  bool request_sent_ = false;
  bool response_begun_ = false;
};

}  // namespace

Task<void> relay_http1(Flow& flow, net::Stream& guest, std::string already_read, Origin origin) {
  Http1Relay relay(flow, guest, already_read, std::move(origin));
  co_await relay.run();
}

}  // namespace airlock::gateway
