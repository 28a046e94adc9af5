#include "model/checkpoint.h"

#include <algorithm>
#include <array>

namespace airlock {
namespace {

using namespace std::string_view_literals;

// In the order of their enums.
constexpr std::array contents_names = {"full"sv, "disk"sv};
constexpr std::array cause_names = {"scheduled"sv, "manual"sv,   "pause"sv, "fork"sv,
                                    "snapshot"sv,  "rollback"sv, "crash"sv, "build"sv};

template <class Enum>
std::optional<Enum> parse(const auto& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(Contents contents) {
  return contents_names.at(static_cast<size_t>(contents));
}

std::string_view to_string(Cause cause) { return cause_names.at(static_cast<size_t>(cause)); }

std::optional<Contents> parse_contents(std::string_view name) {
  return parse<Contents>(contents_names, name);
}

std::string_view durability_name(bool durable) { return durable ? "full" : "none"; }

std::optional<bool> parse_durability(std::string_view name) {
  if (name != "full" && name != "none") return std::nullopt;
  return name == "full";
}

std::optional<Cause> parse_cause(std::string_view name) { return parse<Cause>(cause_names, name); }

}  // namespace airlock
