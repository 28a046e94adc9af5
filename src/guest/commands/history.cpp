#include "guest/commands/history.h"

#include <fmt/core.h>

#include "guest/limits.h"

namespace airlock::guest {
namespace {

constexpr size_t max_logged_command = 300;

std::string summarize(const pb::Command& command) {
  std::string text = command.program().substr(0, max_logged_command + 1);
  for (const auto& argument : command.arguments()) {
    if (text.size() > max_logged_command) break;
    text.append(" ").append(argument, 0, max_logged_command);
  }
  if (text.size() > max_logged_command) text.replace(max_logged_command, text.size(), "...");
  return text;
}

std::string summarize(const pb::ProcessEnded& ending) {
  if (ending.timed_out()) return "was killed at its timeout";
  if (ending.out_of_memory()) return "was killed because the sandbox ran out of memory";
  if (ending.signal() != 0) return fmt::format("was ended by signal {}", ending.signal());
  return fmt::format("exited with code {}", ending.exit_code());
}

}  // namespace

bool is_selected(const pb::ProcessSelector& selector, uint32_t pid, const std::string& tag) {
  return selector.has_pid() ? selector.pid() == pid : !tag.empty() && selector.tag() == tag;
}

void History::record_start(const pb::Process& process) {
  write(false, fmt::format("process {} started: {}", process.pid(), summarize(process.command())));
}

void History::record_end(const pb::Process& process, const pb::ProcessEnded& ending, Deadline now) {
  write(ending.timed_out() || ending.out_of_memory(),
        fmt::format("process {} {}", process.pid(), summarize(ending)));
  if (ended_.size() == max_ended_commands) ended_.pop_front();
  ended_.push_back({process.pid(), process.tag(), ending, now + ended_command_retention});
}

const History::Ended* History::find(const pb::ProcessSelector& selector, Deadline now) const {
  const auto found = std::find_if(ended_.rbegin(), ended_.rend(), [&](const Ended& ended) {
    return now < ended.forgotten_at && is_selected(selector, ended.pid, ended.tag);
  });
  return found == ended_.rend() ? nullptr : &*found;
}

pb::Log History::log() const {
  pb::Log log;
  log.mutable_lines()->Add(lines_.begin(), lines_.end());
  return log;
}

void History::write(bool warning, std::string message) {
  if (lines_.size() == max_log_lines) lines_.pop_front();
  pb::Log::Line& line = lines_.emplace_back();
  line.set_unix_ms(unix_ms(wall_now()));
  line.set_warning(warning);
  line.set_message(std::move(message));
}

}  // namespace airlock::guest
