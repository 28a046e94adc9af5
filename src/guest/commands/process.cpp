#include "guest/commands/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

namespace airlock::guest {
namespace {

using channel::FrameKind;

constexpr size_t pipe_bytes = 64 * KiB;
// For a pipe that has been found full. Each switch between the command and us is slow in a VM.
constexpr size_t wide_pipe_bytes = 512 * KiB;
constexpr size_t max_terminal_bytes = 128 * KiB;  // More than the kernel holds for one.
constexpr uint64_t longest_timeout_ms = std::chrono::milliseconds(24h * 365 * 100).count();

bool has_no_writer(int fd) {
  pollfd state{.fd = fd};
  return poll(&state, 1, 0) > 0 && (state.revents & POLLHUP);
}

}  // namespace

Process::Process(const Executor& executor, Launched launched, const pb::StartProcess& call,
                 OnEnd on_end)
    : end_at_exit_(call.end_at_exit()),
      timeout_ms_(std::min(call.timeout_ms(), longest_timeout_ms)),
      on_end_(std::move(on_end)),
      pidfd_(executor, std::move(launched.child.pidfd)),
      cgroup_(std::move(launched.cgroup)) {
  description_.set_pid(launched.child.pid);
  description_.set_tag(call.tag());
  *description_.mutable_command() = call.command();
  if (launched.input) input_.emplace(executor, std::move(launched.input));
  for (auto& [kind, fd] : launched.outputs) {
    sources_.push_back({kind, AsyncFd(executor, std::move(fd))});
  }
}

void Process::run(const Executor& executor) {
  for (Source& source : sources_) spawn(executor, pump(shared_from_this(), source));
  spawn(executor, reap(shared_from_this()));
  if (timeout_ms_ > 0) spawn(executor, enforce_timeout(shared_from_this()));
}

bool Process::has_terminal() const { return sources_.front().kind == FrameKind::terminal; }

Task<void> Process::pump(std::shared_ptr<Process> self, Source& source) {
  while (!source.closed && co_await source.fd.wait_readable()) {
    co_await self->output_.wait_for_room();
    if (self->read_once(source) >= pipe_bytes && !std::exchange(source.widened, true)) {
      fcntl(source.fd.get(), F_SETPIPE_SZ, wide_pipe_bytes);
    }
  }
  source.closed = true;
  self->end_if_over();
}

size_t Process::read_once(Source& source) {
  static std::array<char, wide_pipe_bytes / 2>
      buffer;  // One for the loop, not two for each command.
  const ssize_t got = read(source.fd.get(), buffer.data(), buffer.size());
  if (got <= 0) {
    // A terminal that nobody has open gives EIO.
    if (got == 0 || errno != EAGAIN) source.closed = true;
    return 0;
  }
  output_.publish(source.kind, {buffer.data(), static_cast<size_t>(got)});
  return got;
}

// Takes what the leader wrote, but does not chase a child that is still writing.
void Process::read_what_is_left(Source& source) {
  if (source.closed) return;
  int left = max_terminal_bytes;
  if (!has_terminal()) ioctl(source.fd.get(), FIONREAD, &left);
  while (left > 0) {
    const size_t got = read_once(source);
    if (got == 0) break;
    left -= static_cast<int>(got);
  }
}

Task<void> Process::reap(std::shared_ptr<Process> self) {
  siginfo_t info{};
  while (co_await self->pidfd_.wait_readable()) {
    if (waitid(P_PIDFD, self->pidfd_.get(), &info, WEXITED | WNOHANG) != 0 || info.si_pid) break;
    co_await sleep_for(20ms);  // A debugger is told of the exit before we are.
  }
  pb::ProcessEnded& exit = self->exit_.emplace();
  if (info.si_code == CLD_EXITED) {
    exit.set_exit_code(info.si_status);
  } else {
    exit.set_signal(info.si_pid != 0 ? info.si_status : SIGKILL);
  }
  // A shell passes on its child's death as 128 plus the signal.
  const bool by_sigkill = exit.signal() == SIGKILL || exit.exit_code() == 128 + SIGKILL;
  exit.set_out_of_memory(by_sigkill && !self->killed_ && self->cgroup_ &&
                         self->cgroup_->ran_out_of_memory());
  self->end_if_over();
}

Task<void> Process::enforce_timeout(std::shared_ptr<Process> self) {
  co_await self->wait_for_end(deadline_in(std::chrono::milliseconds(self->timeout_ms_)));
  self->end_if_over();  // It may have been waiting for nothing but a slow listener.
  if (self->ending_ || self->killed_) co_return;
  self->timed_out_ = true;
  self->signal(SIGKILL);
}

bool Process::is_over() const {
  if (!exit_) return false;
  // After a kill, a child that has left the group must not be able to put off the end.
  if (end_at_exit_ || killed_ || (signalled_ && exit_->signal() != 0)) return true;
  return std::ranges::all_of(sources_, [](const Source& source) {
    return source.closed || has_no_writer(source.fd.get());
  });
}

void Process::end_if_over() {
  if (ending_ || !is_over()) return;
  for (Source& source : sources_) read_what_is_left(source);
  ending_ = exit_;
  ending_->set_timed_out(timed_out_);
  output_.close();
  close_input();
  cgroup_.reset();
  ended_.notify_all();
  std::exchange(on_end_, nullptr)(*this);
  description_.clear_command();
}

Task<bool> Process::wait_for_end(Deadline deadline) {
  if (!ending_) co_await ended_.wait_until(deadline);
  co_return ending_.has_value();
}

void Process::signal(int number) {
  signal_group(static_cast<pid_t>(description_.pid()), pidfd_.get(), number);
  // The end waits for the leader, so it is to die ahead of however many children it has.
  if (number == SIGKILL && !exit_) setpriority(PRIO_PROCESS, description_.pid(), PRIO_MIN);
  signalled_ = true;
  killed_ |= number == SIGKILL;
  end_if_over();
}

Result<void> Process::resize(const pb::TerminalSize& size) {
  if (has_terminal()) return resize_terminal(sources_.front().fd.get(), size);
  return fail(Code::invalid_argument, "process {} has no terminal", description_.pid());
}

// E2B's clients expect Code::internal for input that cannot be delivered.
Result<void> Process::check_input() const {
  if (input_ && input_->get() >= 0) return ok();
  return fail(Code::internal, "the stdin of process {} is not open", description_.pid());
}

Task<Result<void>> Process::write_input(std::string_view bytes) {
  const auto lock = co_await writing_.lock();
  CO_TRY(check_input());
  if (co_await input_->write_all(bytes)) co_return ok();
  co_return fail(Code::internal, "the stdin of process {} has been closed", description_.pid());
}

void Process::close_input() {
  if (input_) input_->close();
}

}  // namespace airlock::guest
