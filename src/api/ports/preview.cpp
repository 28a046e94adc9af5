#include "api/ports/preview.h"

#include <algorithm>

#include "api/e2b/envd.h"
#include "api/guest.h"
#include "api/ports/guest_port.h"
#include "api/ports/preview_rules.h"
#include "base/text.h"
#include "net/http1/head.h"
#include "net/http1/reader.h"
#include "net/tls.h"

namespace airlock::api {
namespace {

namespace http1 = net::http1;

constexpr size_t max_head_bytes = 64 * KiB;
constexpr Duration answer_time = 1h;  // For long polls.
constexpr Duration parting_time = 2s;

Failure bad_answer(const Error& cause) {
  if (cause.code == Code::gone) return Failure(cause);
  return fail(Code::protocol, "the program in the sandbox did not answer in HTTP: {}",
              cause.message);
}

// curl sends other letters as they are.
std::string as_ascii(std::string_view target) {
  std::string ascii;
  for (const uint8_t byte : target) {
    ascii += byte < 0x80 ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return ascii;
}

// One request, on a connection of its own.
class Relay {
 public:
  Relay(net::Exchange& visitor, net::Stream& guest, PreviewOrigin origin)
      : visitor_(visitor),
        guest_(guest),
        origin_(origin),
        answer_([this](std::span<char> room) { return guest_.read_some(room); }) {}

  // A program may answer before it has read the body.
  Task<Result<void>> run(net::Headers headers) {
    std::optional<Error> lost;
    auto answered = co_await unless(store(send_request(std::move(headers)), lost), pass_answer());
    co_return answered ? std::move(*answered) : Failure(*lost);
  }

  // After run(), if the program has agreed to an upgrade.
  Task<Result<void>> join_if_upgraded() {
    if (!upgrade_) co_return co_await guest_.finish();
    CO_TRY_LET(stream, co_await visitor_.upgrade(std::move(*upgrade_)));
    CO_TRY(co_await stream->write_all(answer_.unread()));
    answer_.release();
    co_await race(net::splice(*stream, guest_), soon_after_the_visitor_leaves());
    co_return ok();
  }

 private:
  Task<void> soon_after_the_visitor_leaves() {
    co_await visitor_.client_gone();
    co_await sleep_until(patient_deadline(parting_time));
  }

  // It ends only if the visitor's request is at fault. Why a write failed, the answer shows.
  Task<Error> send_request(net::Headers headers) {
    const auto& request = visitor_.request();
    const bool has_body = visitor_.stated_length() || request.headers.get("Transfer-Encoding");
    const auto framing =
        has_body ? http1::Framing::sized_or_chunked(visitor_.stated_length()) : http1::Framing{};
    const auto reuse = asks_for_upgrade(headers) ? http1::Reuse::upgrade : http1::Reuse::close;
    const auto head =
        http1::format_request(request.method, as_ascii(request.target), headers, framing, reuse);
    if (!head) co_return head.error();

    http1::BodyEncoder encoder(framing);
    for (auto sent = co_await guest_.write_all(*head); sent && has_body;) {
      const auto piece = co_await visitor_.read();
      if (!piece) co_return piece.error();
      if (piece->empty()) {
        std::ignore = co_await guest_.write_all(encoder.finish().value_or(""));
        break;
      }
      const auto wrapping = encoder.wrap_piece(piece->size());
      if (!wrapping) co_return wrapping.error();
      sent = co_await guest_.write_all(
          fmt::format("{}{}{}", wrapping->before, *piece, wrapping->after));
    }
    co_await forever();
    co_return Error{};
  }

  Task<Result<http1::Parsed<net::ResponseHead>>> read_final_head() {
    for (;;) {
      const auto text = co_await answer_.read_head(max_head_bytes);
      if (!text) co_return bad_answer(text.error());
      auto parsed = http1::parse_response(*text, visitor_.request().method);
      if (!parsed) co_return bad_answer(parsed.error());
      if (parsed->head.status >= 200 || parsed->head.status == 101) co_return parsed;
    }
  }

  Task<Result<void>> pass_answer() {
    CO_TRY_LET(answer, co_await with_deadline(read_final_head(), patient_deadline(answer_time),
                                              "the program in the sandbox did not answer in time"));
    net::ResponseHead head{answer.head.status,
                           headers_for_visitor(std::move(answer.head.headers), origin_)};
    if (head.status == 101) {
      if (!asks_for_upgrade(visitor_.request().headers))
        co_return bad_answer({Code::protocol, "it switched protocols unasked"});
      upgrade_ = std::move(head.headers);
      co_return ok();
    }
    // The answer to HEAD states a length too.
    const auto length = parse_integer<uint64_t>(head.headers.get("Content-Length").value_or(""));
    if (const auto begun = co_await visitor_.begin(std::move(head), length); !begun)
      co_return bad_answer(begun.error());
    for (http1::BodyDecoder body(answer.framing); !body.done();) {
      CO_TRY_LET(piece, body.take(answer_.unread()));
      if (!piece.empty()) CO_TRY(co_await visitor_.write(piece));
      if (!piece.empty() || body.done()) continue;
      CO_TRY_LET(count, co_await answer_.fill());
      if (count == 0) CO_TRY(body.take_end_of_input());
    }
    co_return co_await visitor_.end();
  }

  net::Exchange& visitor_;
  net::Stream& guest_;
  PreviewOrigin origin_;
  http1::Reader answer_;
  std::optional<net::Headers> upgrade_;
};

Task<Result<net::StreamPtr>> connect(Services& services, const Sandbox& sandbox, uint16_t port) {
  const Previews& previews = sandbox.previews;
  CO_TRY_LET(plain, co_await dial_guest(services, sandbox.id, port,
                                        previews.loopback ? Loopback::reached : Loopback::hidden));
  if (std::ranges::count(previews.https_ports, port) == 0) co_return std::move(plain);
  CO_TRY_LET(anyone, net::TlsTrust::of_anyone());
  auto secured = co_await with_deadline(
      net::connect_tls(std::move(plain), std::move(anyone), "localhost", {"http/1.1"}),
      patient_deadline(guest_answer_time), "it did not answer in time");
  if (secured) co_return std::move(secured->stream);
  co_return fail(Code::protocol, "port {} is among httpsPorts, but {}", port,
                 secured.error().message);
}

Task<Result<void>> pass_on(Services& services, net::Exchange& exchange,
                           const Destination& destination) {
  if (!destination.sandbox)
    co_return fail(Code::invalid_argument, "the E2b-Sandbox-Id header is missing");
  const net::Headers& headers = exchange.request().headers;
  CO_TRY_LET(found, co_await find_named(services, *destination.sandbox));
  CO_TRY(check_visitor(found, headers));
  CO_TRY_LET(sandbox, missing_as_gone(co_await services.sandboxes.wake(found)));
  CO_TRY_LET(stream, co_await connect(services, sandbox, destination.port));

  Relay relay(exchange, *stream,
              destination.by_host ? PreviewOrigin::own : PreviewOrigin::the_apis);
  Conversation visitor(exchange);
  Guest guest(services, sandbox.id);
  const auto passed = co_await guest.attend(
      visitor, relay.run(headers_for_guest(headers, sandbox.previews, destination.port,
                                           exchange.is_secure())));
  if (!passed) co_return passed;
  co_return co_await while_it_runs(services, sandbox.id, relay.join_if_upgraded());
}

// SDKs tell these apart by their words.
net::Response refusal(const Error& error, const Destination& destination) {
  if (error.code == Code::gone) return sandbox_not_found(destination);
  if (error.code != Code::not_found && error.code != Code::protocol) return error_response(error);
  return json_response(502,
                       json::object{{"code", 502},
                                    {"message", error.code == Code::not_found
                                                    ? "The sandbox is running but port is not open"
                                                    : message_of(error)},
                                    {"sandboxId", printable(destination.sandbox.value_or(""), 64)},
                                    {"port", destination.port}});
}

}  // namespace

Task<void> serve_preview(Services& services, net::Exchange& exchange, Destination destination) {
  const auto done = co_await pass_on(services, exchange, destination);
  // If the answer has begun this fails, and the server drops the connection.
  if (!done) co_await Conversation(exchange).refuse(refusal(done.error(), destination));
}

}  // namespace airlock::api
