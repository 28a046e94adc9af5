#pragma once

#include <termios.h>

#include <optional>
#include <string>

#include "base/async_fd.h"

// The user's descriptors, terminal and signals. Other processes share the descriptors, so they are
// never made non-blocking.
namespace airlock::cli {

// Whether stdin is /dev/null.
bool stdin_is_empty();

// Whether stdin and stdout are terminals, and we are not in the background.
bool has_terminal();

struct WindowSize {
  int columns = 80;
  int rows = 24;
};
WindowSize window_size();

// Empty at the end of the input; nothing if none came in time. Cancelling it can lose input.
Task<Result<std::optional<std::string>>> read_stdin(std::chrono::milliseconds patience);

// Code::unavailable if the reader has left. It can be cancelled while the reader holds it up.
Task<Result<void>> write_output(int fd, std::string bytes);

// While it lives, every key goes to the sandbox as it is typed.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  std::optional<termios> usual_;
};

// A line from the terminal on stdin, with no echo. Nothing if the user pressed Ctrl-C. Lines that
// were pasted together come together.
Result<std::optional<std::string>> ask_unseen(std::string_view prompt, size_t limit);

// Whether the signal is one by which a user asks a program to end.
bool asks_to_end(int signal);

// Takes over the signals that end a program or that one may want passed on, and SIGWINCH.
class Signals {
 public:
  // It lasts for the rest of the process, and must come before any thread is started.
  static Result<Signals> capture(const Executor& executor);

  Task<int> next();

  // Drops signals until one asks_to_end(), and notes it.
  Task<void> wait_for_ending();
  std::optional<int> ending() const { return ending_; }

 private:
  explicit Signals(AsyncFd source) : source_(std::move(source)) {}

  AsyncFd source_;
  std::optional<int> ending_;
};

}  // namespace airlock::cli
