#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Output of any length, made to fit a model's context. Whatever is left out is said to be.
namespace airlock::api::mcp {

// Valid UTF-8 without colours, in which every other control character is a visible one.
std::string plain_text(std::string_view bytes);

// Keeps the start and the end of a stream, where a command says what it does and how it went.
class Excerpt {
 public:
  explicit Excerpt(size_t limit) : limit_(limit) {}

  void add(std::string_view bytes);
  uint64_t size() const { return size_; }

  // As plain text, made from at most `room` of the bytes, which is no more than the limit.
  std::string text(size_t room) const;

 private:
  size_t limit_;
  uint64_t size_ = 0;
  std::string start_;
  std::string end_;
};

// The two under their headings, in `room` bytes together. One that is empty is left out.
std::string both_streams(const Excerpt& out, const Excerpt& err, size_t room);

// The bytes without the end of a character that a cut has left at their front.
std::string_view from_whole_character(std::string_view bytes);

// At most `room` bytes from the start, up to the end of a line if one is near.
std::string_view first_part(std::string_view text, size_t room);

// To follow a part that ends at the byte `next`.
std::string how_to_go_on(uint64_t next, uint64_t size);

}  // namespace airlock::api::mcp
