#pragma once

#include <fmt/core.h>

#include <string_view>

namespace airlock::log {

// One line on standard error. Whatever the message holds, it stays one line of plain text.
void write(std::string_view level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> text, Args&&... args) {
  write("info", fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> text, Args&&... args) {
  write("warn", fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> text, Args&&... args) {
  write("error", fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace airlock::log
