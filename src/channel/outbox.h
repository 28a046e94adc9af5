#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "channel/record.h"

namespace airlock::channel {

// The sending half of a session: cuts its bytes into records, and keeps each until the peer has it.
class Outbox {
 public:
  static constexpr size_t limit = 1 * MiB;

  bool has_room() const { return end_ - first_ < limit; }
  void append(std::string_view bytes);

  // As append(), but ends a record within every marker, so that none appears on the wire.
  void append_breaking_markers(std::string_view bytes);

  // False if the peer cannot have that many bytes, or has said that it has more.
  [[nodiscard]] bool acknowledge(uint64_t count);

  // Starts again from the first byte that is kept, and gives its place in the session.
  uint64_t rewind();

  // What is left of the record that is being written, or else the next one, or else nothing.
  std::string_view next(std::string_view tag, uint64_t received);
  void advance(size_t count);
  bool within_record() const { return written_ > 0; }
  bool has_next() const { return cursor_ < records_.size(); }

 private:
  void seal();
  void forget_acknowledged();

  // Each is laid out as on the wire, so that it takes one write. The last may lack its trailer.
  std::deque<std::string> records_;
  bool last_is_open_ = false;
  size_t cursor_ = 0;   // The record to write next,
  size_t written_ = 0;  // and how much of it has gone.

  // Places in the session.
  uint64_t first_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t sealed_ = 0;
  uint64_t end_ = 0;
};

}  // namespace airlock::channel
