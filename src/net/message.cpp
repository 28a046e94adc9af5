#include "net/message.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "net/encoding.h"

namespace airlock::net {
namespace {

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

Result<std::string> decode(std::string_view text) {
  auto bytes = percent_decode(text);
  if (!bytes) {
    return fail(Code::invalid_argument, "\"{}\" in the URL has a % without two hex digits after it",
                printable(text, 64));
  }
  return std::move(*bytes);
}

Result<std::string> decode_form(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return decode(spaced);
}

}  // namespace

bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::optional<std::string_view> Headers::get(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (equals_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

size_t Headers::count(std::string_view name) const {
  return std::ranges::count_if(
      fields_, [&](const Field& field) { return equals_ignoring_case(field.first, name); });
}

bool Headers::lists(std::string_view name, std::string_view word) const {
  for (const auto& [key, value] : fields_) {
    if (!equals_ignoring_case(key, name)) continue;
    for (const auto item : split(value, ',')) {
      if (equals_ignoring_case(trim(item), word)) return true;
    }
  }
  return false;
}

void Headers::add(std::string name, std::string value) {
  constexpr size_t usual_fields = 12;
  if (fields_.empty()) fields_.reserve(usual_fields);
  fields_.emplace_back(std::move(name), std::move(value));
}

void Headers::remove(std::string_view name) {
  remove_if([&](std::string_view old) { return equals_ignoring_case(old, name); });
}

void Headers::set(std::string name, std::string value) {
  remove(name);
  add(std::move(name), std::move(value));
}

Result<Query> Query::parse(std::string_view text) {
  Query query;
  for (const auto pair : split(text, '&')) {
    if (pair.empty()) continue;
    const size_t equals = pair.find('=');
    TRY_LET(name, decode_form(pair.substr(0, equals)));
    TRY_LET(value, decode_form(equals == std::string_view::npos ? "" : pair.substr(equals + 1)));
    query.parameters_.emplace_back(std::move(name), std::move(value));
  }
  return query;
}

std::optional<std::string_view> Query::get(std::string_view name) const {
  for (const auto& [key, value] : parameters_) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::vector<std::string> Query::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : parameters_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

Result<RequestHead> RequestHead::parse(std::string method, std::string target, Headers headers) {
  if (!target.starts_with('/')) {
    return fail(Code::invalid_argument, "the request's target must begin with /");
  }
  const size_t mark = target.find('?');
  RequestHead head{.method = std::move(method),
                   .target = target,
                   .path = target.substr(0, mark),
                   .headers = std::move(headers)};
  // Browsers send a stray "%" as it is, and whoever only passes a request on must not mind.
  if (!percent_decode(target)) return head;
  for (const auto segment : split(head.path, '/')) {
    if (segment.empty()) continue;
    TRY_LET(decoded, decode(segment));
    head.segments.push_back(std::move(decoded));
  }
  if (mark != std::string::npos) {
    TRY_LET(query, Query::parse(std::string_view(target).substr(mark + 1)));
    head.query = std::move(query);
  }
  return head;
}

Response error_response(int status, std::string_view message) {
  return {status,
          {{"Content-Type", "application/json"}},
          json::serialize(json::object{{"code", status}, {"message", to_valid_utf8(message)}})};
}

Task<Result<std::string>> BodyReader::read_all(size_t limit) {
  std::string body;
  if (stated_length().value_or(0) <= limit) {
    // Growing would copy it again. A length that is a lie costs no page that is never touched.
    constexpr uint64_t most_reserved = 16 << 20;
    body.reserve(std::min(stated_length().value_or(0), most_reserved));
    while (true) {
      CO_TRY_LET(piece, co_await read());
      if (piece.empty()) co_return body;
      if (piece.size() > limit - body.size()) break;
      body += piece;
    }
  }
  co_return fail(Code::too_large, "the body is larger than the limit of {}", human_size(limit));
}

}  // namespace airlock::net
