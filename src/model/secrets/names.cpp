#include "model/secrets/names.h"

#include <algorithm>

#include "base/text.h"

namespace airlock {
namespace {

constexpr size_t max_name_length = 128;
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyz0123456789_-";
constexpr std::string_view placeholder_prefix = "airlock-secret-";
constexpr std::string_view reference_prefix = "${e2b.secrets.";

bool is_word(std::string_view text) {
  return !text.empty() && text.size() <= max_name_length &&
         to_lower(text).find_first_not_of(name_letters) == std::string::npos;
}

}  // namespace

Result<std::string> parse_secret_name(std::string_view text) {
  std::string name = to_lower(text);
  if (is_word(name) && !name.starts_with("sec_")) return name;
  return fail(Code::invalid_argument,
              "a secret's name has 1 to {} letters, digits, _ and -, and does not begin with sec_",
              max_name_length);
}

Result<Attachment> Attachment::parse(std::string_view typed) {
  const size_t equals = typed.find('=');
  TRY_LET(name, parse_secret_name(typed.substr(equals + 1)));
  if (equals != std::string_view::npos && !is_word(typed.substr(0, equals))) {
    return fail(Code::invalid_argument, "a secret is given as NAME, or as VARIABLE=NAME");
  }
  return Attachment{std::string(typed), std::move(name)};
}

std::set<std::string> Attachment::variables() const {
  if (typed.size() > name.size()) return {typed.substr(0, typed.find('='))};
  std::string plain = typed;
  std::ranges::replace(plain, '-', '_');
  std::string upper = plain;
  for (char& letter : upper) letter = static_cast<char>(std::toupper(letter));
  return {plain, upper};
}

std::string placeholder_for(std::string_view name) {
  return fmt::format("{}{}", placeholder_prefix, name);
}

std::vector<std::string> placeholders_in(std::string_view text) {
  std::vector<std::string> names;
  for (size_t at = 0; (at = text.find(placeholder_prefix)) != std::string_view::npos;) {
    text.remove_prefix(at + placeholder_prefix.size());
    const auto longest = text.substr(0, max_name_length);
    names.emplace_back(longest.substr(0, longest.find_first_not_of(name_letters)));
  }
  return names;
}

std::string reference_to(std::string_view reference) {
  return fmt::format("{}{}}}", reference_prefix, reference);
}

std::string fill_references(std::string_view text,
                            const std::function<std::string(const std::string&)>& value_of) {
  std::string filled;
  for (;;) {
    const size_t begin = text.find(reference_prefix);
    const size_t end = text.find('}', begin);
    if (end == std::string_view::npos) return filled.append(text);
    const size_t name = begin + reference_prefix.size();
    filled.append(text.substr(0, begin)).append(value_of(to_lower(text.substr(name, end - name))));
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string> references_in(std::string_view text) {
  std::vector<std::string> references;
  fill_references(text, [&](const std::string& each) { return references.emplace_back(each); });
  return references;
}

}  // namespace airlock
