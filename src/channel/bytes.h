#pragma once

#include <bit>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>

#include "base/units.h"

namespace airlock::channel {

// The unit in which bulk data moves. It is below the size at which malloc maps fresh pages.
inline constexpr size_t chunk_bytes = 64 * KiB;

static_assert(std::endian::native == std::endian::little, "numbers go on the wire as they are");

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// The caller has checked that the bytes are there.
template <class Number>
Number number_at(std::string_view bytes, size_t offset) {
  Number number;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

// Appends to a string that stays within `chunk_bytes`, so that bulk data is not copied as it grows.
void append_to_chunk(std::string& chunk, std::string_view bytes);

// First in, first out. Memory is freed as the bytes leave.
class ByteQueue {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  void append(std::string_view bytes);

  // These work on the first chunk only, so they may give fewer than `most`. It must not be empty.
  std::string_view peek(size_t most) const;
  std::string take(size_t most);
  void drop(size_t count);

 private:
  std::deque<std::string> chunks_;
  size_t dropped_ = 0;  // Of the first chunk.
  size_t size_ = 0;
};

}  // namespace airlock::channel
