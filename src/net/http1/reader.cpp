#include "net/http1/reader.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "base/units.h"

namespace airlock::net::http1 {
namespace {

// The buffer starts small, and grows while reads fill it.
constexpr size_t first_capacity = 16 * KiB;
constexpr size_t bulk_capacity = 256 * KiB;

// Also stops at what can never become a head, such as TLS or bare line feeds, so that the parser
// refuses it at once.
std::optional<size_t> find_end_of_head(std::string_view text, size_t from) {
  if (!text.empty() && (text[0] <= ' ' || text[0] > '~') && text != "\r") return text.size();
  for (size_t at = text.find('\n', from); at != std::string_view::npos;
       at = text.find('\n', at + 1)) {
    const auto lines = text.substr(0, at + 1);
    if (lines.ends_with("\n\r\n") || !lines.ends_with("\r\n")) return lines.size();
  }
  return std::nullopt;
}

}  // namespace

Reader::Reader(Source source, std::string_view already_read) : source_(std::move(source)) {
  if (already_read.empty()) return;
  capacity_ = std::max(first_capacity, already_read.size());
  buffer_ = std::make_unique_for_overwrite<char[]>(capacity_);
  unread_ = {buffer_.get(), already_read.copy(buffer_.get(), capacity_)};
}

void Reader::release() {
  unread_ = {};
  buffer_.reset();
  capacity_ = 0;
  filled_buffer_ = false;
}

Task<Result<std::string_view>> Reader::read_head(size_t limit) {
  for (size_t searched = 0;;) {
    while (unread_.starts_with("\r\n")) unread_.remove_prefix(2);
    if (const auto end = find_end_of_head(unread_.substr(0, limit), searched)) {
      const auto head = unread_.substr(0, *end);
      unread_.remove_prefix(*end);
      co_return head;
    }
    if (unread_.size() >= limit) {
      co_return fail(Code::too_large, "the URL and headers are larger than the limit of {}",
                     human_size(limit));
    }
    searched = unread_.size();
    CO_TRY_LET(count, co_await fill());
    if (count == 0) co_return fail(Code::unavailable, "the connection was closed");
  }
}

Task<Result<size_t>> Reader::read_some(std::span<char> buffer) {
  if (unread_.empty()) co_return co_await source_(buffer);
  const size_t count = unread_.copy(buffer.data(), buffer.size());
  unread_.remove_prefix(count);
  co_return count;
}

Task<Result<size_t>> Reader::fill() {
  make_room();
  const std::span room(buffer_.get() + unread_.size(), capacity_ - unread_.size());
  CO_TRY_LET(count, co_await source_(room));
  unread_ = {buffer_.get(), unread_.size() + count};
  filled_buffer_ = count == room.size();
  co_return count;
}

// Leaves what is unread at the front of the buffer, with room behind it.
void Reader::make_room() {
  std::unique_ptr<char[]> old;
  if (unread_.size() == capacity_ || (filled_buffer_ && capacity_ < bulk_capacity)) {
    capacity_ = std::max(first_capacity, capacity_ * 4);
    old = std::exchange(buffer_, std::make_unique_for_overwrite<char[]>(capacity_));
    filled_buffer_ = false;
  }
  if (!unread_.empty() && unread_.data() != buffer_.get()) {
    std::memmove(buffer_.get(), unread_.data(), unread_.size());
  }
  unread_ = {buffer_.get(), unread_.size()};
}

}  // namespace airlock::net::http1
