#include "cli/client/console.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/ttydefaults.h>

#include <array>
#include <csignal>
#include <future>
#include <thread>

#include "base/file.h"
#include "base/units.h"

namespace airlock::cli {
namespace {

constexpr size_t input_piece_bytes = 64 * KiB;
constexpr std::chrono::milliseconds time_between_pasted_keys = 50ms;

// Like offload(), but cancelling it leaves the job behind, as a read or a write of the user's
// descriptors may never return. So the job must own what it touches.
template <class T>
Task<Result<T>> on_own_thread(std::packaged_task<Result<T>()> job) {
  const auto executor = co_await this_executor;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) co_return fail_errno("make a pipe");
  AsyncFd finished(executor, Fd(ends[0]));
  auto result = job.get_future();
  std::thread([job = std::move(job), running = Fd(ends[1])]() mutable { job(); }).detach();
  CO_TRY(co_await finished.wait_readable());
  co_return result.get();
}

bool wait_for(int fd, short events, int timeout_ms) {
  pollfd watched{.fd = fd, .events = events};
  return poll(&watched, 1, timeout_ms) > 0;
}

Result<std::optional<std::string>> read_blocking(std::chrono::milliseconds patience) {
  if (!wait_for(STDIN_FILENO, POLLIN, static_cast<int>(patience.count()))) return std::nullopt;
  std::string bytes(input_piece_bytes, '\0');
  const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count >= 0) {
    bytes.resize(count);
    return bytes;
  }
  const int error = errno;
  if (error == EBADF) return "";  // nohup leaves it open for writing only.
  if (error == EAGAIN || error == EINTR) return std::nullopt;
  if (error == EIO && isatty(STDIN_FILENO) != 0) {
    std::this_thread::sleep_for(200ms);  // We are in the background: the keys are not for us.
    return std::nullopt;
  }
  return wrap(error_from_errno(error), "read stdin");
}

Result<void> write_blocking(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      wait_for(fd, POLLOUT, -1);
    } else {
      return fail_errno("write to {}", fd == STDOUT_FILENO ? "stdout" : "stderr");
    }
  }
  return ok();
}

void erase_last_character(std::string& utf8) {
  while (utf8.size() > 1 && (utf8.back() & 0xc0) == 0x80) utf8.pop_back();
  if (!utf8.empty()) utf8.pop_back();
}

// The terminal's own editing would cut a line at 4,095 bytes, in silence.
Result<std::optional<std::string>> edit_line(size_t limit) {
  std::string line;
  for (bool ended = false;;) {
    TRY_LET(keys, read_blocking(ended ? time_between_pasted_keys : 1h));
    if (keys ? keys->empty() : ended) return line;
    for (const char key : keys.value_or("")) {
      if (key == CINTR) return std::nullopt;
      ended = ended || key == CEOF || key == '\r' || key == '\n';
      if (key == CERASE || key == '\b') {
        erase_last_character(line);
      } else if (key == CKILL) {
        line.clear();
      } else if (key != CEOF) {
        line.push_back(key);
      }
    }
    if (line.size() > limit) return fail(Code::too_large, "it is over {} bytes", limit);
  }
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

bool stdin_is_empty() {
  struct stat input{};
  struct stat null{};
  return fstat(STDIN_FILENO, &input) == 0 && stat("/dev/null", &null) == 0 &&
         S_ISCHR(input.st_mode) && input.st_rdev == null.st_rdev;
}

bool has_terminal() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 &&
         (foreground <= 0 || foreground == getpgrp());
}

WindowSize window_size() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return {};
  return {size.ws_col, size.ws_row};
}

Task<Result<std::optional<std::string>>> read_stdin(std::chrono::milliseconds patience) {
  return on_own_thread(std::packaged_task([patience] { return read_blocking(patience); }));
}

Task<Result<void>> write_output(int fd, std::string bytes) {
  return on_own_thread(
      std::packaged_task([fd, bytes = std::move(bytes)] { return write_blocking(fd, bytes); }));
}

RawTerminal::RawTerminal() {
  termios mode{};
  if (tcgetattr(STDIN_FILENO, &mode) != 0) return;
  usual_ = mode;
  cfmakeraw(&mode);
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

RawTerminal::~RawTerminal() {
  if (usual_) tcsetattr(STDIN_FILENO, TCSANOW, &*usual_);
}

Result<std::optional<std::string>> ask_unseen(std::string_view prompt, size_t limit) {
  const RawTerminal terminal;
  std::ignore = write_all(STDERR_FILENO, prompt);
  auto line = edit_line(limit);
  std::ignore = write_all(STDERR_FILENO, "\r\n");
  return line;
}

bool asks_to_end(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

Result<Signals> Signals::capture(const Executor& executor) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH}) {
    sigaddset(&set, signal);
  }
  if (!is_ignored(SIGHUP)) sigaddset(&set, SIGHUP);  // As under nohup.
  Fd source(signalfd(-1, &set, SFD_CLOEXEC));
  if (!source) return fail_errno("listen for signals");

  // Reading the terminal from the background then fails, rather than stopping the process.
  sigaddset(&set, SIGTTIN);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Signals(AsyncFd(executor, std::move(source)));
}

Task<int> Signals::next() {
  signalfd_siginfo info{};
  (co_await source_.read_some({reinterpret_cast<char*>(&info), sizeof info})).value();
  co_return static_cast<int>(info.ssi_signo);
}

Task<void> Signals::wait_for_ending() {
  while (!ending_) {
    if (const int signal = co_await next(); asks_to_end(signal)) ending_ = signal;
  }
}

}  // namespace airlock::cli
