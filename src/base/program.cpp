#include "base/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock {
namespace {

Result<pid_t> start(std::vector<std::string> command, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  OnExit free_actions([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);

  // A signal that we ignore or block would stay so in the child.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  OnExit free_attributes([&] { posix_spawnattr_destroy(&attributes); });
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const auto argv = as_argv(command);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  if (error != 0) return wrap(error_from_errno(error), "run {}", command[0]);
  return pid;
}

}  // namespace

std::vector<char*> as_argv(std::vector<std::string>& words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (auto& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  return argv;
}

Result<Fd> open_process(pid_t pid) {
  Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!process) return fail_errno("find process {}", pid);
  return process;
}

void signal_process(const Fd& process, int signal) {
  syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

bool wait_for_exit(const Fd& process, Deadline deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
    pollfd exit{.fd = process.get(), .events = POLLIN};
    if (poll(&exit, 1, static_cast<int>(std::clamp(left, 0ms, 60'000ms).count())) > 0) return true;
    if (left <= 0ms) return false;
  }
}

Result<std::string> run_program(const std::vector<std::string>& command, Deadline deadline,
                                Output output) {
  const Fd captured(memfd_create("output", MFD_CLOEXEC));
  if (!captured) return fail_errno("run {}", command[0]);
  TRY_LET(pid, start(command, output == Output::captured ? captured.get() : STDERR_FILENO));
  const auto process = open_process(pid);
  const bool in_time = process && wait_for_exit(*process, deadline);
  if (!in_time) kill(pid, SIGKILL);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  if (!process) return Failure(process.error());
  if (!in_time) return fail(Code::timeout, "{} took too long", command[0]);

  lseek(captured.get(), 0, SEEK_SET);
  TRY_LET(printed, read_all(captured.get(), 16 * MiB));
  if (status == 0) return printed;
  const auto ending = trim(std::string_view(printed).substr(std::max(printed.size(), 600UL) - 600));
  return fail(Code::internal, "{} failed{}{}", command[0], ending.empty() ? "" : ": ", ending);
}

std::string own_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace airlock
