#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/async_fd.h"
#include "guest/commands/broadcast.h"
#include "guest/commands/launch.h"

namespace airlock::guest {

// One command, from its start to its end. It keeps itself alive for as long as anything holds its
// pipes, and drains them, so that no background child dies of SIGPIPE.
class Process : public std::enable_shared_from_this<Process> {
 public:
  using OnEnd = std::function<void(const Process&)>;

  Process(const Executor& executor, Launched launched, const pb::StartProcess& call, OnEnd on_end);

  // Starts its tasks. A listener made before the caller next suspends misses no output.
  void run(const Executor& executor);

  const pb::Process& description() const { return description_; }
  Broadcast& output() { return output_; }
  bool has_terminal() const;

  // Set by the time the output is closed.
  const std::optional<pb::ProcessEnded>& ending() const { return ending_; }

  // False if the deadline came first.
  Task<bool> wait_for_end(Deadline deadline);

  void signal(int number);
  Result<void> resize(const pb::TerminalSize& size);

  Result<void> check_input() const;
  // Waits while the command is not reading.
  Task<Result<void>> write_input(std::string_view bytes);
  void close_input();

 private:
  struct Source {
    channel::FrameKind kind;
    AsyncFd fd;
    bool closed = false;
    bool widened = false;
  };

  static Task<void> pump(std::shared_ptr<Process> self, Source& source);
  static Task<void> reap(std::shared_ptr<Process> self);
  static Task<void> enforce_timeout(std::shared_ptr<Process> self);

  size_t read_once(Source& source);
  void read_what_is_left(Source& source);
  bool is_over() const;
  void end_if_over();

  pb::Process description_;
  bool end_at_exit_;
  uint64_t timeout_ms_;
  OnEnd on_end_;

  AsyncFd pidfd_;
  CommandCgroups::Lease cgroup_;
  std::optional<AsyncFd> input_;
  Mutex writing_;
  std::vector<Source> sources_;
  Broadcast output_;

  bool signalled_ = false;
  bool killed_ = false;
  bool timed_out_ = false;
  std::optional<pb::ProcessEnded> exit_;  // Of the leader alone.
  std::optional<pb::ProcessEnded> ending_;
  Condition ended_;
};

}  // namespace airlock::guest
