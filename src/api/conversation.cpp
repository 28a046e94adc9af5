#include "api/conversation.h"

#include <boost/json/serializer.hpp>

#include "api/input.h"
#include "base/text.h"

namespace airlock::api {
namespace {

constexpr auto json_type = "application/json";

// Any page may call: no route trusts a cookie or the caller's address, only a header or signature.
void add_common_headers(net::Headers& headers) {
  headers.set("Access-Control-Allow-Origin", "*");
  headers.set("Access-Control-Expose-Headers", "*");
  headers.set("X-Content-Type-Options", "nosniff");
}

}  // namespace

int status_of(Code code) {
  switch (code) {
    case Code::invalid_argument: return 400;
    case Code::unauthenticated: return 401;
    case Code::forbidden: return 403;
    case Code::not_found:
    case Code::gone: return 404;
    case Code::already_exists:
    case Code::conflict: return 409;
    case Code::too_large: return 413;
    case Code::exhausted: return 429;
    case Code::unsupported: return 501;
    case Code::unavailable: return 503;
    case Code::timeout: return 504;
    case Code::no_space: return 507;
    case Code::protocol:  // Not 502, which SDKs read as a dead sandbox.
    case Code::internal: break;
  }
  return 500;
}

std::string message_of(const Error& error) {
  return to_valid_utf8(std::string_view(error.message).substr(0, max_error_message_bytes));
}

net::Response json_response(int status, const json::value& body) {
  return {status, {{"Content-Type", json_type}}, json::serialize(body)};
}

net::Response error_response(const Error& error) {
  auto response = net::error_response(status_of(error.code), message_of(error));
  if (error.code == Code::exhausted || error.code == Code::unavailable)
    response.headers.set("Retry-After", "2");
  if (error.code == Code::no_space || error.code == Code::unsupported) {
    response.headers.set("Should-Retry", "false");
  }
  return response;
}

net::Response named_error(const Error& error, int status, std::string_view name) {
  return json_response(
      status, json::object{{"code", status}, {"message", message_of(error)}, {"error_code", name}});
}

net::Response template_preparing(const Error& error) {
  auto response = named_error(error, 503, "template_preparing");
  response.headers.set("Retry-After", "1");
  return response;
}

net::Response wrong_method(const std::string& allowed) {
  auto response = net::error_response(405, "this route takes " + allowed);
  response.headers.set("Allow", allowed);
  return response;
}

Task<Result<json::object>> Conversation::read_json(size_t limit) {
  CO_TRY_LET(text, co_await exchange_.read_all(limit));
  co_return parse_message(text);
}

Task<Result<void>> Conversation::respond(net::Response response) {
  has_begun_ = true;
  add_common_headers(response.headers);
  return exchange_.respond(std::move(response));
}

Task<Result<void>> Conversation::respond_page(json::array list, std::string next_token) {
  auto response = json_response(200, std::move(list));
  if (!next_token.empty()) response.headers.set("X-Next-Token", std::move(next_token));
  return respond(std::move(response));
}

// In pieces, since escapes can make the text six times as long as the value.
Task<Result<void>> Conversation::respond_json(int status, json::value body) {
  json::serializer serializer;
  serializer.reset(&body);
  std::string piece(piece_bytes, '\0');
  const auto next = [&]() -> std::string_view {
    return serializer.read(piece.data(), piece.size());
  };
  const auto first = next();
  net::Headers headers = {{"Content-Type", json_type}};
  if (serializer.done()) {
    co_return co_await respond({status, std::move(headers), std::string(first)});
  }
  CO_TRY(co_await begin({status, std::move(headers)}, std::nullopt));
  CO_TRY(co_await write(first));
  while (!serializer.done()) CO_TRY(co_await write(next()));
  co_return co_await exchange_.end();
}

Task<Result<void>> Conversation::begin(net::ResponseHead head, std::optional<uint64_t> length) {
  has_begun_ = true;
  add_common_headers(head.headers);
  return exchange_.begin(std::move(head), length);
}

Task<Result<void>> Conversation::begin_stream(std::string content_type) {
  return begin({200, {{"Content-Type", std::move(content_type)}}}, std::nullopt);
}

Task<Result<net::StreamPtr>> Conversation::upgrade(std::string protocol) {
  return exchange_.upgrade({{"Upgrade", std::move(protocol)}});
}

Task<Result<void>> Conversation::end_with(std::string last_bytes) {
  if (!last_bytes.empty()) CO_TRY(co_await write(last_bytes));
  co_return co_await exchange_.end();
}

Task<void> Conversation::refuse(net::Response error) {
  if (has_begun_) co_return exchange_.abort();
  co_await unless(sleep_for(farewell_time), respond(std::move(error)));
}

Task<void> Conversation::break_off(std::string last_bytes) {
  co_await unless(sleep_for(farewell_time), end_with(std::move(last_bytes)));
}

Task<Result<void>> ListWriter::add(json::value item) {
  if (!std::exchange(empty_, false)) pending_ += ',';
  pending_ += json::serialize(item);
  if (pending_.size() < piece_bytes) co_return ok();
  if (!client_.has_begun()) CO_TRY(co_await client_.begin_stream(json_type));
  CO_TRY(co_await client_.write(pending_));
  pending_.clear();
  co_return ok();
}

Task<Result<void>> ListWriter::finish() {
  pending_ += closing_;
  if (client_.has_begun()) return client_.end_with(std::move(pending_));
  return client_.respond({200, {{"Content-Type", json_type}}, std::move(pending_)});
}

}  // namespace airlock::api
