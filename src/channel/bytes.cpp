#include "channel/bytes.h"

namespace airlock::channel {

void append_to_chunk(std::string& chunk, std::string_view bytes) {
  if (chunk.size() + bytes.size() >= chunk_bytes / 8) chunk.reserve(chunk_bytes);
  chunk += bytes;
}

void ByteQueue::append(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    if (chunks_.empty() || chunks_.back().size() == chunk_bytes) chunks_.emplace_back();
    const auto piece = bytes.substr(0, chunk_bytes - chunks_.back().size());
    append_to_chunk(chunks_.back(), piece);
    bytes.remove_prefix(piece.size());
  }
}

std::string_view ByteQueue::peek(size_t most) const {
  return std::string_view(chunks_.front()).substr(dropped_, most);
}

std::string ByteQueue::take(size_t most) {
  if (dropped_ > 0 || most < chunks_.front().size()) {
    std::string part(peek(most));
    drop(part.size());
    return part;
  }
  std::string whole = std::move(chunks_.front());
  chunks_.pop_front();
  size_ -= whole.size();
  return whole;
}

void ByteQueue::drop(size_t count) {
  size_ -= count;
  dropped_ += count;
  if (dropped_ < chunks_.front().size()) return;
  chunks_.pop_front();
  dropped_ = 0;
}

}  // namespace airlock::channel
