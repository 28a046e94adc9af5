#include "api/mcp/excerpt.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace airlock::api::mcp {
namespace {

bool continues_a_character(char byte) { return (byte & 0xc0) == 0x80; }

// Of the sequence at the front that sets a colour or moves the cursor, or 0.
size_t sequence_length(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const size_t last = text.substr(0, 32).find_first_not_of("0123456789;:?", 2);
  return last != std::string_view::npos && text[last] >= '@' && text[last] <= '~' ? last + 1 : 0;
}

std::string_view last_part(std::string_view text, size_t room) {
  text.remove_prefix(text.size() - std::min(text.size(), room));
  const size_t line_end = text.substr(0, room / 4).find('\n');
  if (line_end != std::string_view::npos) return text.substr(line_end + 1);
  return from_whole_character(text);
}

std::string as_lines(std::string text) { return text.ends_with('\n') ? text : text + '\n'; }

}  // namespace

std::string plain_text(std::string_view bytes) {
  const std::string valid = to_valid_utf8(bytes);
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    const auto byte = static_cast<uint8_t>(rest[0]);
    size_t length = 1;
    if (const size_t sequence = sequence_length(rest)) {
      length = sequence;
    } else if (byte == '\r') {
      if (!rest.starts_with("\r\n")) text += '\n';
    } else if (byte < ' ' && byte != '\n' && byte != '\t') {
      text += {'\xe2', '\x90', static_cast<char>(0x80 + byte)};  // Its picture, from U+2400 on.
    } else if (byte == 0x7f || (byte == 0xc2 && static_cast<uint8_t>(rest[1]) < 0xa0)) {
      text += "\uFFFD";
      length = byte == 0x7f ? 1 : 2;
    } else {
      text += rest[0];
    }
    rest.remove_prefix(length);
  }
  return text;
}

void Excerpt::add(std::string_view bytes) {
  size_ += bytes.size();
  start_ += bytes.substr(0, limit_ - start_.size());
  end_ += bytes.substr(bytes.size() - std::min(bytes.size(), limit_));
  if (end_.size() > 2 * limit_) end_.erase(0, end_.size() - limit_);
}

std::string Excerpt::text(size_t room) const {
  if (size_ <= room) return plain_text(start_);
  const auto start = first_part(start_, room / 2);
  const auto end = last_part(end_, room / 2);
  return fmt::format("{}[output cut: {} of {} bytes are left out here]\n{}",
                     as_lines(plain_text(start)), size_ - start.size() - end.size(), size_,
                     plain_text(end));
}

std::string both_streams(const Excerpt& out, const Excerpt& err, size_t room) {
  const size_t spare = room - std::min<uint64_t>(out.size(), room / 2);
  const size_t for_errors = std::min<uint64_t>(err.size(), spare);
  std::string text;
  if (out.size() > 0) text += "[stdout]\n" + as_lines(out.text(room - for_errors));
  if (err.size() > 0) text += "[stderr]\n" + as_lines(err.text(for_errors));
  return text;
}

std::string_view from_whole_character(std::string_view bytes) {
  for (int i = 0; i < 3 && !bytes.empty() && continues_a_character(bytes[0]); ++i) {
    bytes.remove_prefix(1);
  }
  return bytes;
}

std::string_view first_part(std::string_view text, size_t room) {
  if (text.size() <= room) return text;
  const size_t line_end = text.substr(0, room).rfind('\n');
  if (line_end != std::string_view::npos && line_end >= room / 4 * 3) {
    return text.substr(0, line_end + 1);
  }
  for (int i = 0; i < 3 && room > 0 && continues_a_character(text[room]); ++i) --room;
  return text.substr(0, room);
}

std::string how_to_go_on(uint64_t next, uint64_t size) {
  return fmt::format("[output cut at byte {0}{1}: call again with offset {0} for more]", next,
                     size > next ? fmt::format(" of {}", size) : "");
}

}  // namespace airlock::api::mcp
