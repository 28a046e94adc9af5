#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "channel/bytes.h"
#include "channel/stream.h"

// The frames within one stream.
namespace airlock::channel {

inline constexpr size_t frame_header_bytes = 1 + 4;

std::string encode_frame_header(FrameKind kind, size_t payload_bytes);

// Its memory is in step with the bytes that it was fed, however they are cut into frames.
class FrameReader {
 public:
  Result<void> feed(std::string_view bytes);
  bool within_frame() const { return !header_.empty() || missing_ > 0; }

  // Raw bytes are given as they come, and those of neighbouring frames may be joined.
  std::optional<Frame> next();

  // How many of the bytes that were fed wait for next(). The beginning of a message that next() has
  // seen is not among them, so a message may be larger than a window.
  size_t unread() const;

 private:
  Result<void> begin_frame();

  struct Run {
    FrameKind kind;
    uint32_t left;
  };
  std::string header_;
  size_t missing_ = 0;  // Of the payload of the last frame that was begun.
  std::deque<Run> runs_;
  ByteQueue payloads_;
  std::string message_;
};

}  // namespace airlock::channel
