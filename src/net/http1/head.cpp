#include "net/http1/head.h"

#include <algorithm>
#include <array>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/text.h"

namespace airlock::net::http1 {
namespace {

namespace http = boost::beast::http;
using Kind = Framing::Kind;
using Text = boost::beast::string_view;
using Fault = boost::beast::error_code;

struct RawHead {
  std::string method;
  std::string target;
  int status = 0;
  Version version = Version::http11;
  Headers headers;
};

template <bool is_request>
class HeadParser final : public http::basic_parser<is_request> {
 public:
  RawHead head;

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, Fault&) override {
    head.method = method;
    head.target = target;
    if (version == 10) head.version = Version::http10;
  }
  void on_response_impl(int status, Text, int version, Fault&) override {
    head.status = status;
    if (version == 10) head.version = Version::http10;
  }
  void on_field_impl(http::field, Text name, Text value, Fault&) override {
    head.headers.add(name, value);
  }
  void on_header_impl(Fault&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Fault&) override {}
  size_t on_body_impl(Text, Fault&) override { return 0; }
  void on_chunk_header_impl(uint64_t, Text, Fault&) override {}
  size_t on_chunk_body_impl(uint64_t, Text, Fault&) override { return 0; }
  void on_finish_impl(Fault&) override {}
};

template <bool is_request>
Result<RawHead> parse_raw(std::string_view text) {
  if (text.find("\n ") != std::string_view::npos || text.find("\n\t") != std::string_view::npos) {
    return fail(Code::invalid_argument, "a header is folded over two lines");
  }
  HeadParser<is_request> parser;
  parser.header_limit(UINT32_MAX);
  parser.skip(true);
  Fault fault;
  parser.put(boost::asio::const_buffer(text.data(), text.size()), fault);
  if (fault) return fail(Code::invalid_argument, "this is not valid HTTP/1.1: {}", fault.message());
  return std::move(parser.head);
}

Result<Framing> framing_of(const RawHead& raw, Kind otherwise) {
  if (raw.headers.count("Content-Length") + raw.headers.count("Transfer-Encoding") > 1) {
    return fail(Code::invalid_argument, "send one Content-Length or one Transfer-Encoding");
  }
  if (const auto coding = raw.headers.get("Transfer-Encoding")) {
    if (!equals_ignoring_case(*coding, "chunked") || raw.version == Version::http10) {
      return fail(Code::invalid_argument, "Transfer-Encoding must be chunked, and needs HTTP/1.1");
    }
    return Framing{Kind::chunked};
  }
  if (const auto text = raw.headers.get("Content-Length")) {
    const auto length = parse_integer<uint64_t>(*text);
    if (!length) return fail(Code::invalid_argument, "Content-Length must be one number");
    return Framing::sized(*length);
  }
  return Framing{otherwise};
}

Reuse reuse_of(const RawHead& raw, Framing framing) {
  const bool closes = raw.version == Version::http10 || framing.kind == Kind::until_close ||
                      raw.headers.lists("Connection", "close");
  return closes ? Reuse::close : Reuse::keep_alive;
}

bool is_visible(char c) { return c > ' ' && c < 0x7f; }

bool is_token(std::string_view text) {
  static constexpr auto in_tokens = [] {
    std::array<bool, 256> table{};
    std::fill(table.begin() + '!', table.begin() + '~' + 1, true);
    for (const uint8_t c : std::string_view("\"(),/:;<=>?@[\\]{}")) table[c] = false;
    return table;
  }();
  return !text.empty() && std::ranges::all_of(text, [](uint8_t c) { return in_tokens[c]; });
}

bool is_field_value(std::string_view text) {
  return std::ranges::all_of(text, [](uint8_t c) { return (c >= ' ' && c != 0x7f) || c == '\t'; });
}

bool is_framing_field(std::string_view name) {
  return equals_ignoring_case(name, "Content-Length") ||
         equals_ignoring_case(name, "Transfer-Encoding") ||
         equals_ignoring_case(name, "Connection");
}

using Words = std::initializer_list<std::string_view>;

Result<std::string> format_head(Words first_line, const Headers& headers, Framing framing,
                                Reuse reuse) {
  constexpr size_t usual_bytes = 1000;
  std::string text;
  text.reserve(usual_bytes);
  for (const auto word : first_line) text += word;
  text += "\r\n";
  for (const auto& [name, value] : headers) {
    if (!is_token(name) || !is_field_value(value)) {
      return fail(Code::invalid_argument, "the header \"{}\" holds a character that HTTP forbids",
                  printable(name, 64));
    }
    if (!is_framing_field(name)) text.append(name).append(": ").append(value).append("\r\n");
  }
  if (framing.kind == Kind::sized) {
    text.append("Content-Length: ").append(std::to_string(framing.length)).append("\r\n");
  }
  if (framing.kind == Kind::chunked) text += "Transfer-Encoding: chunked\r\n";
  if (reuse == Reuse::close) text += "Connection: close\r\n";
  if (reuse == Reuse::upgrade) text += "Connection: Upgrade\r\n";
  text += "\r\n";
  return text;
}

Result<std::string> format_status(const ResponseHead& head, Framing framing, Reuse reuse) {
  const auto known = http::int_to_status(head.status);
  const Text reason = known == http::status::unknown ? Text() : http::obsolete_reason(known);
  return format_head({"HTTP/1.1 ", std::to_string(head.status), " ", reason}, head.headers, framing,
                     reuse);
}

}  // namespace

Result<Parsed<RawRequest>> parse_raw_request(std::string_view text) {
  TRY_LET(raw, parse_raw<true>(text));
  const size_t hosts = raw.headers.count("Host");
  if (hosts > 1 || (hosts == 0 && raw.version == Version::http11)) {
    return fail(Code::invalid_argument, "send exactly one Host header");
  }
  TRY_LET(framing, framing_of(raw, Kind::none));
  const Reuse reuse = reuse_of(raw, framing);
  return Parsed<RawRequest>{{std::move(raw.method), std::move(raw.target), std::move(raw.headers)},
                            framing,
                            raw.version,
                            reuse};
}

Result<Parsed<RequestHead>> parse_request(std::string_view text) {
  TRY_LET(raw, parse_raw_request(text));
  auto& [method, target, headers] = raw.head;
  TRY_LET(head, RequestHead::parse(std::move(method), std::move(target), std::move(headers)));
  return Parsed<RequestHead>{std::move(head), raw.framing, raw.version, raw.reuse};
}

Result<Parsed<ResponseHead>> parse_response(std::string_view text, std::string_view method) {
  TRY_LET(raw, parse_raw<false>(text));
  TRY_LET(framing, framing_of(raw, Kind::until_close));
  if (method == "HEAD" || !status_has_body(raw.status)) framing = {};
  const Reuse reuse = reuse_of(raw, framing);
  return Parsed<ResponseHead>{{raw.status, std::move(raw.headers)}, framing, raw.version, reuse};
}

Result<std::string> format_request(std::string_view method, std::string_view target,
                                   const Headers& headers, Framing framing, Reuse reuse) {
  if (!is_token(method) || !target.starts_with('/') || !std::ranges::all_of(target, is_visible)) {
    return fail(Code::invalid_argument, "the request's method or target is not valid");
  }
  return format_head({method, " ", target, " HTTP/1.1"}, headers, framing, reuse);
}

Result<std::string> format_response(const ResponseHead& head, Framing framing, Reuse reuse) {
  if (head.status < 200 || head.status > 599) {
    return fail(Code::invalid_argument, "{} is not a final status", head.status);
  }
  return format_status(head, framing, reuse);
}

Result<std::string> format_interim(const ResponseHead& head) {
  return format_status(head, {}, head.status == 101 ? Reuse::upgrade : Reuse::keep_alive);
}

bool status_has_body(int status) { return status >= 200 && status != 204 && status != 304; }

}  // namespace airlock::net::http1
