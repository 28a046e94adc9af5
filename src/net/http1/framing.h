#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

// Where an HTTP/1.1 body ends. This is not left to Beast: version 1.81 puts no bound on a chunk's
// size line, merges trailers into the head, and fails an assertion if an empty body comes in
// pieces.
namespace airlock::net::http1 {

struct Framing {
  enum class Kind { none, sized, chunked, until_close };

  static Framing sized(uint64_t length) { return {Kind::sized, length}; }
  static Framing sized_or_chunked(std::optional<uint64_t> length) {
    return length ? sized(*length) : Framing{Kind::chunked};
  }

  std::optional<uint64_t> stated_length() const {
    return kind == Kind::sized ? std::optional(length) : std::nullopt;
  }

  Kind kind = Kind::none;
  uint64_t length = 0;
};

class BodyDecoder {
 public:
  static constexpr size_t max_line = 4096;
  static constexpr size_t max_trailer_lines = 64;

  explicit BodyDecoder(Framing framing = {});

  // Takes from the front of `input` and gives the next piece of the body, which is a part of it.
  // Gives an empty one at the end, and if it needs more. Trailers are dropped.
  Result<std::string_view> take(std::string_view& input);

  // The peer has stopped sending.
  Result<void> take_end_of_input();

  bool done() const { return expecting_ == Part::nothing; }

 private:
  enum class Part { data, size_line, end_of_chunk, trailer, nothing };

  Result<void> take_line(std::string_view line);

  Framing::Kind kind_;
  Part expecting_ = Part::nothing;
  uint64_t data_left_;
  size_t trailer_lines_ = 0;
};

class BodyEncoder {
 public:
  struct Wrapping {
    std::string before;
    std::string_view after;
  };

  explicit BodyEncoder(Framing framing = {}) : kind_(framing.kind), left_(framing.length) {}

  // What goes around the next piece of that size.
  Result<Wrapping> wrap_piece(size_t size);

  // What follows the last piece.
  Result<std::string_view> finish() const;

 private:
  Framing::Kind kind_;
  uint64_t left_;
};

}  // namespace airlock::net::http1
