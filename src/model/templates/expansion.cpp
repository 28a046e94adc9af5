#include "model/templates/expansion.h"

#include <algorithm>
#include <cctype>

#include "model/limits.h"

namespace airlock {
namespace {

constexpr size_t max_depth = 16;

class Expander {
 public:
  Expander(std::string_view text, const Environment& variables)
      : rest_(text), variables_(variables) {}

  // Beneath the top, it stops before the closing brace.
  Result<std::string> word(size_t depth) {
    if (depth > max_depth)
      return fail(Code::invalid_argument, "its variables are nested too deeply");
    std::string out;
    while (!rest_.empty() && (depth == 0 || rest_.front() != '}')) {
      if (take("\\$")) {
        out += '$';
      } else if (take("${")) {
        TRY_LET(value, braced(depth));
        out += value;
      } else if (take("$")) {
        const std::string name = take_name();
        out += name.empty() ? "$" : value_of(name).value_or("");
      } else {
        out += rest_.front();
        rest_.remove_prefix(1);
      }
      if (out.size() > max_variable_bytes) {
        return fail(Code::invalid_argument, "it grows past {} bytes", max_variable_bytes);
      }
    }
    return out;
  }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string take_name() {
    const auto is_letter = [](unsigned char each) {
      return std::isalnum(each) != 0 || each == '_';
    };
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_.front())) != 0) return "";
    std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(name.size());
    return name;
  }

  std::optional<std::string> value_of(const std::string& name) const {
    const auto found = variables_.find(name);
    return found == variables_.end() ? std::nullopt : std::optional(found->second);
  }

  Result<std::string> braced(size_t depth) {
    const std::string name = take_name();
    const auto value = value_of(name);
    if (!name.empty() && take("}")) return value.value_or("");
    const bool counts_as_set = take(":") ? value && !value->empty() : value.has_value();
    const bool is_fallback = take("-");
    if (name.empty() || (!is_fallback && !take("+"))) {
      return fail(Code::invalid_argument,
                  "only ${{NAME}}, ${{NAME:-word}} and ${{NAME:+word}} can be filled in; write "
                  "\\$ for a dollar sign");
    }
    TRY_LET(other, word(depth + 1));
    if (!take("}")) return fail(Code::invalid_argument, "a ${{ is not closed");
    if (is_fallback) return counts_as_set ? *value : other;
    return counts_as_set ? other : "";
  }

  std::string_view rest_;
  const Environment& variables_;
};

}  // namespace

Result<std::string> expand_variables(std::string_view text, const Environment& variables) {
  return Expander(text, variables).word(0);
}

}  // namespace airlock
