#include "cli/client/templates/transcript.h"

#include "base/text.h"
#include "cli/client/remote.h"

namespace airlock::cli {
namespace {

constexpr size_t max_log_line_bytes = 16 * KiB;
constexpr size_t max_recent_bytes = 256 * KiB;  // More than a reason quotes.

// A guest wrote it, so it reaches the terminal only as text.
std::string as_plain_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (auto line : split(text.substr(0, text.find_last_not_of("\r\n") + 1), '\n')) {
    while (line.ends_with('\r')) line.remove_suffix(1);
    // Of a line that was drawn over, a terminal would show the last.
    std::vector<std::string> cells;
    for (const auto cell : split(line.substr(line.rfind('\r') + 1), '\t')) {
      cells.push_back(printable(cell, max_log_line_bytes));
    }
    lines.push_back(join(cells, "\t"));
  }
  return join(lines, "\n");
}

}  // namespace

std::string Transcript::take(const json::array& entries, const json::value& reason) {
  const std::string message = text_of(reason, "message");
  const std::string headline = message.substr(0, message.find('\n'));
  std::string text;
  for (const auto& entry : entries) {
    const std::string line = text_of(entry, "message");
    if (text_of(entry, "level") != "error" || line != headline) text += as_plain_lines(line) + "\n";
  }
  recent_ += text;
  recent_.erase(0, recent_.size() - std::min(recent_.size(), max_recent_bytes));
  return text;
}

Error Transcript::failure(const BuildPlan& plan, const json::value& reason) const {
  std::string message = as_plain_lines(text_of(reason, "message"));
  // A log that was full lacks the output that is quoted.
  const size_t quote = std::min(message.find('\n'), message.size());
  if (recent_.find(message.substr(quote) + "\n") != std::string::npos) message.resize(quote);

  const std::string step = text_of(reason, "step");
  const std::string name = step.empty() ? "" : plan.name_of_step(step);
  if (message.find(name) != std::string::npos) {
    return {Code::internal, "the build failed: " + message};
  }
  return {Code::internal, fmt::format("the build failed at {}: {}", name, message)};
}

}  // namespace airlock::cli
