#pragma once

#include <string>
#include <vector>

namespace airlock::gateway {

// Writes * over each byte of an echo, so lengths hold. It knows a value as it is, in base64 and
// hex, and as URLs and JSON escape it.
class Masker {
 public:
  explicit Masker(const std::vector<std::string>& values);

  std::string mask(std::string_view whole) const;

  // For text that comes in pieces. The end of an unfinished line is held back until more comes,
  // whether or not it begins an echo: or else the delay would confirm a guess, byte by byte.
  void add(std::string_view piece, std::string& out);
  void flush(std::string& out);

 private:
  void mask_into(std::string_view plain, std::string& masked) const;
  size_t length_to_hold() const;

  std::vector<std::string> echoes_;
  size_t longest_ = 0;
  std::string breaks_;  // The control bytes that no echo has.
  std::string plain_;   // What is held back,
  std::string masked_;  // and the same with what is known to be an echo written over.
};

}  // namespace airlock::gateway
