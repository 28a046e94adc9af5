#include "cli/client/output.h"

#include <algorithm>
#include <csignal>

#include "base/file.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

size_t characters_in(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string format_table(std::vector<Row> rows) {
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], characters_in(row[column]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line.append(row[column]).append(widths[column] - characters_in(row[column]) + 2, ' ');
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string shell_quote(std::string_view text) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyz0123456789_-.:/";
  if (!text.empty() && to_lower(text).find_first_not_of(plain) == std::string::npos) {
    return std::string(text);
  }
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

Result<int> print(std::string_view text) {
  const auto written = write_all(STDOUT_FILENO, text);
  if (written) return 0;
  if (written.error().code == Code::unavailable) return 128 + SIGPIPE;
  return wrap(written.error(), "write to stdout");
}

void tell(std::string_view message) {
  std::ignore = write_all(STDERR_FILENO, fmt::format("airlock: {}\n", message));
}

}  // namespace airlock::cli
