#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/clock.h"

// Lines of the log that have fields, and the two formats that every line can take.
namespace airlock::log {

enum class Format { text, json };

// How `airlock serve` is told the format, and tells its supervisor.
inline constexpr auto format_variable = "AIRLOCK_LOG_FORMAT";

Format format();
void set_format(Format format);

struct Field {
  std::string_view name;
  std::variant<std::string, int64_t, double> value;  // Empty text is left out.
};

struct Record {
  std::string_view level;
  std::string_view message;
  std::vector<Field> fields;  // Only JSON has them, so the message must do without.
};

// With its newline.
std::string render(const Record& record, WallTime time, Format format);

void write(const Record& record);

}  // namespace airlock::log
