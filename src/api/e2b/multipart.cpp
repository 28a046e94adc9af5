#include "api/e2b/multipart.h"

#include <cstring>

#include "api/limits.h"
#include "base/text.h"

namespace airlock::api {
namespace {

constexpr auto npos = std::string_view::npos;

// Takes a value off the front of the text, up to the next semicolon outside quotes.
std::string take_value(std::string_view& text) {
  std::string value;
  size_t at = 0;
  if (text.starts_with('"')) {
    for (at = 1; at < text.size() && text[at] != '"'; ++at) {
      const auto rest = text.substr(at);
      // JavaScript escapes no backslash, so one may stand before the closing quote.
      const bool escaped_quote = rest.starts_with(R"(\")") && rest.find('"', 2) != npos;
      if (escaped_quote || rest.starts_with(R"(\\)")) ++at;
      value += text[at];
    }
  } else {
    value = trim(text.substr(0, text.find(';')));
  }
  text.remove_prefix(std::min(text.find(';', at), text.size()));
  return value;
}

// The SDKs escape quotes and control characters in a name, but not the percent sign.
std::string unescape_form_name(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    const auto code = name[0] == '%' && name.size() >= 3
                          ? parse_integer<uint8_t>(name.substr(1, 2), 16)
                          : std::nullopt;
    const bool escaped = code && *code > 0 && (*code < ' ' || *code == '"');
    plain += escaped ? static_cast<char>(*code) : name[0];
    name.remove_prefix(escaped ? 3 : 1);
  }
  return plain;
}

// Nothing if the part is not a file.
std::optional<std::string> file_name_in(std::string_view head) {
  constexpr std::string_view field = "content-disposition:";
  for (const auto line : split(head, '\n')) {
    if (!to_lower(line.substr(0, field.size())).starts_with(field)) continue;
    if (header_parameter(line, "name") != "file") break;
    return unescape_form_name(header_parameter(line, "filename").value_or(""));
  }
  return std::nullopt;
}

// memmem takes linear time whatever the bytes are.
size_t find_bytes(std::string_view bytes, std::string_view sought) {
  const void* found = memmem(bytes.data(), bytes.size(), sought.data(), sought.size());
  return found != nullptr ? static_cast<const char*>(found) - bytes.data() : npos;
}

}  // namespace

std::optional<std::string> header_parameter(std::string_view header, std::string_view name) {
  header.remove_prefix(std::min(header.find(';'), header.size()));
  while (!header.empty()) {
    const size_t stop = header.find_first_of("=;", 1);
    if (stop == npos) break;
    const auto key = trim(header.substr(1, stop - 1));
    header.remove_prefix(stop);
    if (header[0] == ';') continue;
    header = trim(header.substr(1));
    auto value = take_value(header);
    if (net::equals_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

MultipartReader::MultipartReader(net::BodyReader& body, std::string_view boundary, Files files)
    : body_(body), delimiter_("\r\n--" + std::string(boundary)), files_(files) {}

Task<Result<std::optional<std::string>>> MultipartReader::next_file() {
  if (!std::exchange(started_, true)) {
    CO_TRY(co_await skip_to_delimiter());
    CO_TRY(co_await find_file());
  }
  in_file_ = upcoming_.has_value();
  co_return std::exchange(upcoming_, std::nullopt);
}

Task<Result<std::string_view>> MultipartReader::read() {
  if (!in_file_) co_return std::string_view();
  CO_TRY_LET(piece, co_await read_to_delimiter());
  if (!piece.empty()) co_return piece;
  in_file_ = false;
  CO_TRY(co_await find_file());
  if (upcoming_ && files_ == Files::one) {
    co_return fail(Code::invalid_argument, "path names one file, but the body holds several");
  }
  co_return std::string_view();
}

Task<Result<void>> MultipartReader::fill() {
  CO_TRY_LET(piece, co_await body_.read());
  if (piece.empty()) {
    co_return fail(Code::invalid_argument, "the multipart body ends before its last boundary");
  }
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += piece;
  co_return ok();
}

Task<Result<std::string_view>> MultipartReader::read_to_delimiter() {
  // Two more bytes tell a delimiter from contents that only begin like one.
  const size_t needed = delimiter_.size() + 2;
  while (unread().size() < needed) CO_TRY(co_await fill());
  const auto bytes = unread();
  const size_t found = find_bytes(bytes, delimiter_);
  size_t length = found == npos ? bytes.size() - delimiter_.size() + 1 : found;
  if (found == 0) {
    const auto after = bytes.substr(delimiter_.size(), 2);
    if (after == "--" || after == "\r\n" || after[0] == ' ' || after[0] == '\t') {
      consumed_ += delimiter_.size();
      co_return std::string_view();
    }
    length = delimiter_.size();
  }
  consumed_ += length;
  co_return bytes.substr(0, length);
}

Result<void> MultipartReader::count_skipped(size_t bytes) {
  skipped_ += bytes;
  if (skipped_ <= max_skipped_form_bytes) return ok();
  return fail(Code::too_large, "the multipart body has more than {} outside parts named \"file\"",
              human_size(max_skipped_form_bytes));
}

Task<Result<void>> MultipartReader::skip_to_delimiter() {
  while (true) {
    CO_TRY_LET(piece, co_await read_to_delimiter());
    if (piece.empty()) co_return ok();
    CO_TRY(count_skipped(piece.size()));
  }
}

Task<Result<void>> MultipartReader::skip_epilogue() {
  while (true) {
    CO_TRY_LET(piece, co_await body_.read());
    if (piece.empty()) co_return ok();
    CO_TRY(count_skipped(piece.size()));
  }
}

Task<Result<std::optional<std::string>>> MultipartReader::read_head() {
  if (unread().starts_with("--")) co_return std::nullopt;
  constexpr std::string_view blank_line = "\r\n\r\n";
  size_t end = npos;
  while ((end = find_bytes(unread().substr(0, max_part_head_bytes), blank_line)) == npos) {
    if (unread().size() >= max_part_head_bytes) {
      co_return fail(Code::too_large, "the headers of a multipart part are larger than {}",
                     human_size(max_part_head_bytes));
    }
    CO_TRY(co_await fill());
  }
  std::string head(unread().substr(0, end));
  consumed_ += end + blank_line.size();
  co_return head;
}

Task<Result<void>> MultipartReader::find_file() {
  while (true) {
    CO_TRY_LET(head, co_await read_head());
    if (!head) co_return co_await skip_epilogue();
    upcoming_ = file_name_in(*head);
    if (upcoming_) co_return ok();
    CO_TRY(count_skipped(delimiter_.size() + head->size()));
    CO_TRY(co_await skip_to_delimiter());
  }
}

}  // namespace airlock::api
