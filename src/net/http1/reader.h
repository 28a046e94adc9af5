#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "base/task.h"

namespace airlock::net::http1 {

// What has been read from a peer but not yet taken. What it gives is valid until the next fill.
class Reader {
 public:
  using Source = std::function<Task<Result<size_t>>(std::span<char>)>;

  explicit Reader(Source source, std::string_view already_read = {});

  // Take from its front by shortening it.
  std::string_view& unread() { return unread_; }
  const std::string_view& unread() const { return unread_; }

  // Adds to what is unread. Gives 0 at the end.
  Task<Result<size_t>> fill();

  // Takes what is unread, and after that reads the source.
  Task<Result<size_t>> read_some(std::span<char> buffer);

  // Up to and including the empty line. Code::too_large past the limit.
  Task<Result<std::string_view>> read_head(size_t limit);

  // Drops the buffer, with anything unread.
  void release();

 private:
  void make_room();

  Source source_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  std::string_view unread_;  // A part of buffer_.
  bool filled_buffer_ = false;
};

}  // namespace airlock::net::http1
