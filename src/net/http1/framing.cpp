#include "net/http1/framing.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::net::http1 {
namespace {

using Kind = Framing::Kind;

Failure malformed(std::string_view why) {
  return fail(Code::invalid_argument, "the chunked body is malformed: {}", why);
}

bool is_control(char c) { return (static_cast<uint8_t>(c) < ' ' && c != '\t') || c == 0x7f; }

}  // namespace

BodyDecoder::BodyDecoder(Framing framing)
    : kind_(framing.kind), data_left_(kind_ == Kind::until_close ? UINT64_MAX : framing.length) {
  if (kind_ == Kind::chunked) expecting_ = Part::size_line;
  if (data_left_ > 0) expecting_ = Part::data;
}

Result<std::string_view> BodyDecoder::take(std::string_view& input) {
  while (expecting_ != Part::data) {
    if (done()) return std::string_view();
    const size_t end = input.substr(0, max_line).find('\n');
    if (end == std::string_view::npos) {
      if (input.size() >= max_line) return malformed("a line is too long");
      return std::string_view();
    }
    if (end == 0 || input[end - 1] != '\r') return malformed("a line does not end in CRLF");
    TRY(take_line(input.substr(0, end - 1)));
    input.remove_prefix(end + 1);
  }
  const auto piece = input.substr(0, data_left_);
  input.remove_prefix(piece.size());
  data_left_ -= piece.size();
  if (data_left_ == 0) expecting_ = kind_ == Kind::chunked ? Part::end_of_chunk : Part::nothing;
  return piece;
}

Result<void> BodyDecoder::take_line(std::string_view line) {
  if (std::ranges::any_of(line, is_control)) return malformed("a line holds a control character");
  if (expecting_ == Part::end_of_chunk) {
    if (!line.empty()) return malformed("a chunk is longer than its size");
    expecting_ = Part::size_line;
  } else if (expecting_ == Part::size_line) {
    const auto size = parse_integer<uint64_t>(line.substr(0, line.find(';')), 16);
    if (!size) return malformed("a chunk's size is not a hexadecimal number");
    data_left_ = *size;
    expecting_ = *size == 0 ? Part::trailer : Part::data;
  } else if (line.empty()) {
    expecting_ = Part::nothing;
  } else if (line.find(':') == std::string_view::npos || ++trailer_lines_ > max_trailer_lines) {
    return malformed("its trailers are not fields, or are too many");
  }
  return ok();
}

Result<void> BodyDecoder::take_end_of_input() {
  if (kind_ == Kind::until_close) expecting_ = Part::nothing;
  if (!done()) return fail(Code::unavailable, "the connection was closed before the body's end");
  return ok();
}

Result<BodyEncoder::Wrapping> BodyEncoder::wrap_piece(size_t size) {
  // An empty chunk would end the body.
  if (size == 0 || kind_ == Kind::until_close) return Wrapping{};
  if (kind_ == Kind::chunked) return Wrapping{fmt::format("{:x}\r\n", size), "\r\n"};
  if (size > left_) return fail(Code::internal, "the body is longer than its stated length");
  left_ -= size;
  return Wrapping{};
}

Result<std::string_view> BodyEncoder::finish() const {
  if (left_ > 0) return fail(Code::internal, "the body is shorter than its stated length");
  return kind_ == Kind::chunked ? "0\r\n\r\n" : "";
}

}  // namespace airlock::net::http1
