#include "control/build/log.h"

#include "control/parts.h"
#include "database/builds.h"

namespace airlock::control {
namespace {

constexpr size_t max_line_bytes = 2000;
constexpr size_t quoted_lines = 20;

// Colours are dropped, where printable() would spell them out.
std::string without_styles(std::string line) {
  std::string plain;
  for (size_t at = 0; at < line.size(); ++at) {
    const size_t end = line.compare(at, 2, "\x1b[") == 0
                           ? line.find_first_not_of("0123456789;?", at + 2)
                           : std::string::npos;
    if (end == std::string::npos) {
      plain += line[at] == '\t' ? ' ' : line[at];
    } else {
      at = end;
    }
  }
  return plain;
}

}  // namespace

std::vector<std::string> LineCutter::add(std::string_view bytes) {
  std::vector<std::string> lines;
  for (const char byte : bytes) {
    // A progress bar draws over its line, and only the last drawing is kept.
    if (std::exchange(after_return_, byte == '\r') && byte != '\n' && byte != '\r')
      partial_.clear();
    if (byte == '\n') {
      lines.push_back(printable(without_styles(std::exchange(partial_, {})), max_line_bytes));
    } else if (byte != '\r' && partial_.size() <= 2 * max_line_bytes) {
      partial_ += byte;
    }
  }
  return lines;
}

Task<void> BuildLog::store(std::vector<BuildLogLine> lines) {
  if (!build_ || lines.empty()) co_return;
  std::ignore = co_await parts_.database->write_unsynced(
      [&](database::Connection& db) { return database::append_log(db, *build_, lines); });
}

Task<void> BuildLog::say(std::string message, LogLevel level) {
  return store({{parts_.options.now(), level, step_, std::move(message)}});
}

Task<void> BuildLog::begin_step(std::string step, std::string title) {
  step_ = std::move(step);
  title_ = std::move(title);
  tail_.clear();
  return say(fmt::format("[{}] {}", step_, title_));
}

Task<void> BuildLog::store_output(std::vector<std::string> lines) {
  std::vector<BuildLogLine> kept;
  const WallTime now = parts_.options.now();
  for (auto& line : lines) {
    bytes_ += line.size();
    if (++lines_ <= max_logged_lines && bytes_ <= max_logged_bytes) {
      kept.push_back({now, LogLevel::info, step_, line});
    } else if (!std::exchange(is_full_, true)) {
      kept.push_back({now, LogLevel::warn, step_, "the log is full: further output is left out"});
    }
    tail_.push_back(std::move(line));
    if (tail_.size() > quoted_lines) tail_.pop_front();
  }
  return store(std::move(kept));
}

Task<void> BuildLog::add_output(std::string_view bytes) { return store_output(cutter_.add(bytes)); }

Task<void> BuildLog::end_output() { return store_output(cutter_.finish()); }

BuildFailure BuildLog::failure(const Error& cause) const {
  std::string message = title_.empty()
                            ? cause.message
                            : fmt::format("step {} ({}): {}", step_, title_, cause.message);
  for (const auto& line : tail_) message += "\n" + line;
  return {step_, to_valid_utf8(message)};
}

}  // namespace airlock::control
