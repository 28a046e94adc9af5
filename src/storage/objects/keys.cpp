#include "storage/objects/keys.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::storage {
namespace {

// S3 takes 1,024 bytes, which must hold the store's own prefix too.
constexpr size_t max_key_bytes = 512;
constexpr size_t max_segment_bytes = 255;

bool is_key(std::string_view text) {
  return !text.empty() && text.size() <= max_key_bytes &&
         std::ranges::all_of(split(text, '/'), is_key_segment);
}

}  // namespace

bool is_key_segment(std::string_view text) {
  return !text.empty() && text.size() <= max_segment_bytes && text != "." && text != ".." &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string_view::npos;
}

Result<void> check_key(std::string_view key) {
  if (is_key(key)) return ok();
  return fail(Code::invalid_argument, "\"{}\" is not an object's key", printable(key, 128));
}

Result<void> check_key_prefix(std::string_view prefix) {
  if (is_key(prefix) || is_key(std::string(prefix) + "a")) return ok();
  return fail(Code::invalid_argument, "no object's key starts with \"{}\"", printable(prefix, 128));
}

}  // namespace airlock::storage
