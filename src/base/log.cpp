#include "base/log.h"

#include <sys/stat.h>

#include <atomic>
#include <cstdlib>

#include "base/file.h"
#include "base/log_record.h"
#include "base/text.h"

namespace airlock::log {
namespace {

constexpr size_t max_text_bytes = 4000;

std::atomic<Format> chosen_format = Format::text;

// The guest logs too, and has no JSON library. printable() leaves only these two to escape.
std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char each : printable(text, max_text_bytes)) {
    if (each == '"' || each == '\\') quoted += '\\';
    quoted += each;
  }
  return quoted + '"';
}

std::string json_value(const Field& field) {
  if (const auto* text = std::get_if<std::string>(&field.value)) {
    return text->empty() ? "" : json_string(*text);
  }
  if (const auto* whole = std::get_if<int64_t>(&field.value)) return std::to_string(*whole);
  return fmt::format("{:.3f}", std::get<double>(field.value));
}

bool goes_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

// journald takes this off the line, for `journalctl --priority`.
std::string_view priority_of(std::string_view level) {
  static const bool is_wanted = goes_to_journal();
  if (!is_wanted || level == "info") return "";
  return level == "warn" ? "<4>" : "<3>";
}

}  // namespace

Format format() { return chosen_format; }
void set_format(Format format) { chosen_format = format; }

std::string render(const Record& record, WallTime time, Format format) {
  if (format == Format::text) {
    return fmt::format("{} {:5} {}\n", to_rfc3339(time), record.level,
                       printable(record.message, max_text_bytes));
  }
  auto line = fmt::format(R"({{"time":"{}","level":"{}","message":{})", to_rfc3339(time),
                          record.level, json_string(record.message));
  for (const Field& field : record.fields) {
    const auto value = json_value(field);
    if (!value.empty()) line += fmt::format(R"(,"{}":{})", field.name, value);
  }
  return line + "}\n";
}

void write(const Record& record) {
  const auto line = render(record, wall_now(), format()).insert(0, priority_of(record.level));
  // There is nowhere to report a log that cannot be written.
  std::ignore = write_all(STDERR_FILENO, line);
}

void write(std::string_view level, std::string_view message) { write(Record{level, message}); }

}  // namespace airlock::log
