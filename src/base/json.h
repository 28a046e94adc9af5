#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock {

namespace json = boost::json;

inline constexpr size_t max_json_depth = 32;

// Blank text counts as `{}`, and a byte-order mark is passed over.
Result<json::object> parse_json_object(std::string_view text);

json::object object_of(const std::map<std::string, std::string>& pairs);

// Reads the fields of an object into types. A field that is absent or null reads as nothing. So
// does one of the wrong type, and the first such is kept for check(): read every field, then check
// once. The object, and for a nested reader its parent, must outlive the reader.
class Fields {
 public:
  explicit Fields(const json::object& object) : object_(&object), first_error_(&own_error_) {}
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const json::value* find(std::string_view name) const;

  std::optional<std::string> string(std::string_view name);
  std::optional<bool> boolean(std::string_view name);
  std::optional<int64_t> integer(std::string_view name, int64_t least = INT64_MIN,
                                 int64_t most = INT64_MAX);
  std::vector<std::string> strings(std::string_view name);
  std::map<std::string, std::string> string_map(std::string_view name);
  Fields object(std::string_view name);
  std::vector<std::string> names() const;

  std::string required_string(std::string_view name);
  int64_t required_integer(std::string_view name, int64_t least = INT64_MIN,
                           int64_t most = INT64_MAX);

  // Records a fault that the caller found: reject("cwd", "must be absolute").
  void reject(std::string_view name, std::string_view why, Code code = Code::invalid_argument);
  void reject_all_but(const std::vector<std::string_view>& known);

  Result<void> check() const;

 private:
  Fields(const json::object& object, std::string prefix, std::optional<Error>* first_error)
      : object_(&object), prefix_(std::move(prefix)), first_error_(first_error) {}

  const json::object* object_;
  std::string prefix_;
  std::optional<Error> own_error_;
  std::optional<Error>* first_error_;
};

}  // namespace airlock
