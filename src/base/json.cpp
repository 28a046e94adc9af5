#include "base/json.h"

#include <algorithm>
#include <boost/json/parser.hpp>
#include <cmath>

#include "base/text.h"

namespace airlock {
namespace {

// Some clients write every number as a double.
std::optional<int64_t> whole_number(const json::value& value) {
  if (value.is_int64()) return value.get_int64();
  if (value.is_uint64() && value.get_uint64() <= INT64_MAX) return value.get_uint64();
  if (!value.is_double()) return std::nullopt;
  const double number = value.get_double();
  if (std::trunc(number) != number || std::abs(number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(number);
}

// The slip that usually stops a parser between these two. It quotes nothing: a body may be secret.
std::string_view likely_slip(std::string_view read, std::string_view rest) {
  const auto next_is = [&](auto... starts) { return (rest.starts_with(starts) || ...); };
  if (next_is("}", "]") && trim(read).ends_with(',')) return "; take out the comma before it";
  if (next_is("'", "“", "”", "‘", "’")) return "; use straight double quotes (\")";
  if (next_is("\u00A0")) return "; it has a no-break space";
  if (read.ends_with('\\')) return "; write a backslash as \\\\";
  if (next_is("//", "/*", "#")) return "; JSON has no comments";
  if (trim(read).empty()) return "; it must begin with {";
  return "";
}

}  // namespace

Result<json::object> parse_json_object(std::string_view text) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return fail(Code::invalid_argument, "the JSON is in UTF-16; save it as UTF-8");
  }
  if (trim(text).empty()) return json::object();
  json::parse_options options;
  options.max_depth = max_json_depth;
  boost::system::error_code error;
  json::parser parser({}, options);
  const size_t reached = parser.write(text, error);
  if (error == json::error::too_deep) {
    return fail(Code::invalid_argument, "the JSON is nested more than {} deep", max_json_depth);
  }
  if (error) {
    return fail(Code::invalid_argument, "not valid JSON: {} at byte {}{}", error.message(),
                reached + 1, likely_slip(text.substr(0, reached), text.substr(reached)));
  }
  auto value = parser.release();
  if (!value.is_object()) return fail(Code::invalid_argument, "the JSON must be an object");
  return std::move(value.get_object());
}

json::object object_of(const std::map<std::string, std::string>& pairs) {
  json::object object;
  for (const auto& [name, value] : pairs) object[name] = value;
  return object;
}

const json::value* Fields::find(std::string_view name) const {
  const auto* value = object_->if_contains(name);
  return value != nullptr && !value->is_null() ? value : nullptr;
}

std::optional<std::string> Fields::string(std::string_view name) {
  const auto* value = find(name);
  if (value != nullptr && value->is_string()) return std::string(value->get_string());
  if (value != nullptr) reject(name, "must be a string");
  return std::nullopt;
}

std::optional<bool> Fields::boolean(std::string_view name) {
  const auto* value = find(name);
  if (value != nullptr && value->is_bool()) return value->get_bool();
  if (value != nullptr) reject(name, "must be true or false");
  return std::nullopt;
}

std::optional<int64_t> Fields::integer(std::string_view name, int64_t least, int64_t most) {
  const auto* value = find(name);
  if (value == nullptr) return std::nullopt;
  const auto number = whole_number(*value);
  if (number && *number >= least && *number <= most) return number;
  const auto from = least == INT64_MIN ? "" : fmt::format(" from {}", least);
  const auto to = most == INT64_MAX ? "" : fmt::format(" up to {}", most);
  reject(name, "must be a whole number" + from + to);
  return std::nullopt;
}

std::vector<std::string> Fields::strings(std::string_view name) {
  const auto* value = find(name);
  if (value == nullptr) return {};
  std::vector<std::string> items;
  if (value->is_array()) {
    for (const auto& item : value->get_array()) {
      if (item.is_string()) items.emplace_back(item.get_string());
    }
    if (items.size() == value->get_array().size()) return items;
  }
  reject(name, "must be a list of strings");
  return {};
}

std::map<std::string, std::string> Fields::string_map(std::string_view name) {
  Fields members = object(name);
  std::map<std::string, std::string> items;
  for (const auto& member : *members.object_) {
    if (auto text = members.string(member.key())) items.emplace(member.key(), std::move(*text));
  }
  return items;
}

Fields Fields::object(std::string_view name) {
  static const json::object empty;
  const auto* value = find(name);
  const auto* members = value != nullptr ? value->if_object() : &empty;
  if (members == nullptr) reject(name, "must be an object");
  return {members != nullptr ? *members : empty, fmt::format("{}{}.", prefix_, name), first_error_};
}

std::string Fields::required_string(std::string_view name) {
  if (!has(name)) reject(name, "is required");
  return string(name).value_or("");
}

int64_t Fields::required_integer(std::string_view name, int64_t least, int64_t most) {
  if (!has(name)) reject(name, "is required");
  return integer(name, least, most).value_or(0);
}

void Fields::reject(std::string_view name, std::string_view why, Code code) {
  if (*first_error_) return;
  *first_error_ = Error{code, fmt::format("{}{} {}", prefix_, printable(name, 128), why)};
}

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  for (const auto& member : *object_) all.emplace_back(member.key());
  return all;
}

void Fields::reject_all_but(const std::vector<std::string_view>& known) {
  for (const auto& name : names()) {
    if (std::ranges::count(known, name) == 0 && has(name)) reject(name, "is not a known field");
  }
}

Result<void> Fields::check() const {
  if (*first_error_) return Failure(**first_error_);
  return {};
}

}  // namespace airlock
