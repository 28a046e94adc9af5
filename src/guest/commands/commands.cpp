#include "guest/commands/commands.h"

#include <csignal>

#include "base/on_exit.h"
#include "base/text.h"
#include "base/workers.h"
#include "guest/commands/process.h"
#include "guest/limits.h"

namespace airlock::guest {
namespace {

constexpr Duration max_time_to_die = 60s;

// A start waits for the disk and for the child's turn on the CPU, but not behind file calls. These
// threads are the commands' parents, which keeps the commands from init's reaper of orphans.
Workers& launchers() {
  static Workers workers(4);
  return workers;
}

Task<Result<void>> answer_started(Stream& stream, uint32_t pid) {
  pb::ProcessStarted started;
  started.set_pid(pid);
  return answer(stream, &pb::Reply::mutable_started, std::move(started));
}

Task<Result<void>> relay(Stream& stream, const Process& process, Broadcast::Listener& listener) {
  CO_TRY(co_await answer_started(stream, process.description().pid()));
  for (;;) {
    CO_TRY_LET(frame, co_await listener.next());
    if (!frame) break;
    CO_TRY(co_await stream.send(frame->kind, frame->payload));
  }
  co_return co_await answer(stream, &pb::Reply::mutable_ended, *process.ending());
}

Task<Result<void>> follow(Stream& stream, std::shared_ptr<Process> process) {
  Broadcast::Listener listener(process->output());
  co_return co_await while_wanted(stream, relay(stream, *process, listener));
}

Task<Result<void>> feed(Stream& stream, Process& process) {
  for (;;) {
    CO_TRY_LET(frame, co_await stream.receive());
    if (!frame) co_return co_await answer_done(stream);
    if (frame->kind != channel::FrameKind::data) {
      co_return fail(Code::invalid_argument, "expected the bytes of a process's input");
    }
    CO_TRY(co_await process.write_input(frame->payload));
  }
}

}  // namespace

Commands::Commands(CommandCgroups* cgroups) : cgroups_(cgroups) { launchers(); }

Task<Result<std::shared_ptr<Process>>> Commands::create(Identity identity,
                                                        const pb::StartProcess& call) {
  if (call.tag().size() > max_tag_bytes) {
    co_return fail(Code::invalid_argument, "the tag is longer than {} bytes", max_tag_bytes);
  }
  if (live_.size() + starting_ >= max_live_commands) {
    co_return fail(Code::exhausted, "the sandbox is running {} commands, which is its limit",
                   max_live_commands);
  }
  const auto executor = co_await this_executor;
  ++starting_;
  OnExit leave([this] { --starting_; });
  const auto job = [&] { return launch(*identity, call, cgroups_); };
  CO_TRY_LET(launched, co_await launchers().run(job));

  auto on_end = [weak = weak_from_this()](const Process& ended) {
    if (const auto self = weak.lock()) self->retire(ended);
  };
  auto process = std::make_shared<Process>(executor, std::move(launched), call, std::move(on_end));
  live_.push_back(process);
  history_.record_start(process->description());
  co_return process;
}

void Commands::retire(const Process& process) {
  history_.record_end(process.description(), *process.ending(), steady_now());
  std::erase_if(live_, [&](const auto& live) { return live.get() == &process; });
}

Result<std::shared_ptr<Process>> Commands::find(const pb::ProcessSelector& selector) const {
  const auto found = std::find_if(live_.rbegin(), live_.rend(), [&](const auto& process) {
    return is_selected(selector, process->description().pid(), process->description().tag());
  });
  if (found != live_.rend()) return *found;
  if (selector.has_pid()) {
    return fail(Code::not_found, "process with pid {} not found", selector.pid());
  }
  return fail(Code::not_found, "process with tag {} not found", printable(selector.tag(), 64));
}

Task<Result<void>> Commands::start(Stream& stream, Identity identity,
                                   const pb::StartProcess& call) {
  CO_TRY_LET(process, co_await create(std::move(identity), call));
  process->run(co_await this_executor);
  co_return co_await follow(stream, process);
}

Task<Result<void>> Commands::attach(Stream& stream, const pb::ProcessSelector& call) {
  const auto process = find(call);
  if (process) co_return co_await follow(stream, *process);
  const History::Ended* ended = history_.find(call, steady_now());
  if (ended == nullptr) co_return Failure(process.error());
  const pb::ProcessEnded ending = ended->ending;
  CO_TRY(co_await answer_started(stream, ended->pid));
  co_return co_await answer(stream, &pb::Reply::mutable_ended, ending);
}

Task<Result<void>> Commands::list(Stream& stream) {
  const auto processes = live_;
  for (const auto& process : processes) {
    if (process->ending()) continue;
    CO_TRY(co_await answer(stream, &pb::Reply::mutable_process, process->description()));
  }
  co_return ok();
}

Task<Result<void>> Commands::write_input(Stream& stream, const pb::WriteInput& call) {
  CO_TRY_LET(process, find(call.process()));
  if (call.to_terminal() != process->has_terminal()) {
    co_return fail(Code::internal, "process {} takes its input {}", process->description().pid(),
                   process->has_terminal() ? "through a terminal" : "on stdin: it has no terminal");
  }
  CO_TRY(process->check_input());
  CO_TRY(co_await answer_done(stream));
  co_return co_await while_wanted(stream, feed(stream, *process));
}

Task<Result<void>> Commands::close_stdin(Stream& stream, const pb::ProcessSelector& call) {
  CO_TRY_LET(process, find(call));
  if (process->has_terminal()) {
    co_return fail(Code::invalid_argument, "process {} has a terminal: send it Ctrl-D instead",
                   process->description().pid());
  }
  process->close_input();
  co_return co_await answer_done(stream);
}

Task<Result<void>> Commands::signal(Stream& stream, const pb::SignalProcess& call) {
  if (call.signal() < 1 || call.signal() >= NSIG) {
    co_return fail(Code::invalid_argument, "{} is not a signal", call.signal());
  }
  CO_TRY_LET(process, find(call.process()));
  process->signal(call.signal());
  if (call.signal() == SIGKILL && !co_await process->wait_for_end(deadline_in(max_time_to_die))) {
    co_return fail(Code::timeout, "process {} was killed, but is still held up in the kernel",
                   process->description().pid());
  }
  co_return co_await answer_done(stream);
}

Task<Result<void>> Commands::resize(Stream& stream, const pb::ResizeTerminal& call) {
  CO_TRY_LET(process, find(call.process()));
  CO_TRY(process->resize(call.size()));
  co_return co_await answer_done(stream);
}

}  // namespace airlock::guest
