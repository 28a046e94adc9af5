#pragma once

#include <string>
#include <string_view>

#include "base/random.h"
#include "base/result.h"
#include "base/text.h"

namespace airlock {

// Lower-case letters and digits only, so an id is safe as a file name, in a host name and on a
// command line. Ids with different tags do not mix; the tag's `name` is for messages.
template <class Tag>
class Id {
 public:
  static constexpr size_t max_length = 40;

  static Id generate() { return Id(random_name(20)); }
  static Result<Id> parse(std::string_view text) {
    if (text.empty() || text.size() > max_length ||
        text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string_view::npos) {
      return fail(Code::invalid_argument, "\"{}\" is not a valid {} id", printable(text, 64),
                  Tag::name);
    }
    return Id(std::string(text));
  }

  const std::string& str() const { return text_; }
  auto operator<=>(const Id&) const = default;

 private:
  explicit Id(std::string text) : text_(std::move(text)) {}
  std::string text_;
};

}  // namespace airlock
