#include "channel/outbox.h"

namespace airlock::channel {
namespace {

size_t payload_size(const std::string& sealed) {
  return sealed.size() - record_header_bytes - name_bytes;
}

}  // namespace

void Outbox::append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!last_is_open_) records_.emplace_back(record_header_bytes, '\0');
    last_is_open_ = true;
    const auto piece = bytes.substr(0, max_record_payload - (end_ - sealed_));
    append_to_chunk(records_.back(), piece);
    end_ += piece.size();
    bytes.remove_prefix(piece.size());
    if (end_ - sealed_ == max_record_payload) seal();
  }
}

void Outbox::append_breaking_markers(std::string_view bytes) {
  if (last_is_open_ && !bytes.empty()) {
    const std::string seam = {records_.back().back(), bytes.front()};
    if (marker.find(seam) != std::string_view::npos) seal();
  }
  for (size_t at = find_marker(bytes); at != std::string_view::npos; at = find_marker(bytes)) {
    append(bytes.substr(0, at + 1));
    seal();
    bytes.remove_prefix(at + 1);
  }
  append(bytes);
}

void Outbox::seal() {
  if (!last_is_open_) return;
  records_.back().append(name_bytes, '\0');
  last_is_open_ = false;
  sealed_ = end_;
}

bool Outbox::acknowledge(uint64_t count) {
  if (count < acknowledged_ || count > sealed_) return false;
  acknowledged_ = count;
  forget_acknowledged();
  return true;
}

// Records do not carry their place, so within a connection none may be passed over.
void Outbox::forget_acknowledged() {
  for (; cursor_ > 0 && first_ + payload_size(records_.front()) <= acknowledged_; --cursor_) {
    first_ += payload_size(records_.front());
    records_.pop_front();
  }
}

uint64_t Outbox::rewind() {
  cursor_ = records_.size() - (last_is_open_ ? 1 : 0);
  forget_acknowledged();
  cursor_ = 0;
  written_ = 0;
  return first_;
}

std::string_view Outbox::next(std::string_view tag, uint64_t received) {
  if (!has_next()) return {};
  if (cursor_ + 1 == records_.size()) seal();
  std::string& record = records_[cursor_];
  if (written_ == 0) {
    record.replace(0, record_header_bytes, encode_header(tag, received, payload_size(record)));
    record.replace(record.size() - name_bytes, name_bytes, tag);
  }
  return std::string_view(record).substr(written_);
}

void Outbox::advance(size_t count) {
  written_ += count;
  if (written_ < records_[cursor_].size()) return;
  ++cursor_;
  written_ = 0;
  forget_acknowledged();
}

}  // namespace airlock::channel
