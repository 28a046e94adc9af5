#include "channel/frames.h"

namespace airlock::channel {

std::string encode_frame_header(FrameKind kind, size_t payload_bytes) {
  std::string header;
  append_number(header, kind);
  append_number(header, static_cast<uint32_t>(payload_bytes));
  return header;
}

Result<void> FrameReader::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto piece =
        bytes.substr(0, missing_ > 0 ? missing_ : frame_header_bytes - header_.size());
    bytes.remove_prefix(piece.size());
    if (missing_ > 0) {
      payloads_.append(piece);
      missing_ -= piece.size();
    } else if (header_ += piece; header_.size() == frame_header_bytes) {
      TRY(begin_frame());
    }
  }
  return {};
}

Result<void> FrameReader::begin_frame() {
  const auto kind = number_at<FrameKind>(header_, 0);
  const auto size = number_at<uint32_t>(header_, 1);
  header_.clear();
  if (kind > FrameKind::terminal) {
    return fail(Code::protocol, "a frame is of the unknown kind {}", static_cast<int>(kind));
  }
  if (size > max_message_bytes) {
    return fail(Code::protocol, "a frame is longer than {} bytes", max_message_bytes);
  }
  missing_ = size;
  if (kind != FrameKind::message && !runs_.empty() && runs_.back().kind == kind) {
    runs_.back().left += size;
  } else if (kind == FrameKind::message || size > 0) {
    runs_.push_back({kind, size});
  }
  return {};
}

std::optional<Frame> FrameReader::next() {
  if (runs_.empty()) return std::nullopt;
  Run& run = runs_.front();
  Frame frame{.kind = run.kind};
  if (run.kind == FrameKind::message) {
    while (run.left > 0 && !payloads_.empty()) {
      const auto piece = payloads_.peek(run.left);
      message_ += piece;
      run.left -= piece.size();
      payloads_.drop(piece.size());
    }
    if (run.left > 0) return std::nullopt;
    frame.payload.swap(message_);
  } else {
    if (payloads_.empty()) return std::nullopt;
    frame.payload = payloads_.take(run.left);
    run.left -= frame.payload.size();
  }
  if (run.left == 0) runs_.pop_front();
  return frame;
}

size_t FrameReader::unread() const {
  return header_.size() + runs_.size() * frame_header_bytes + payloads_.size();
}

}  // namespace airlock::channel
