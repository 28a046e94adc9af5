#include "guest/agent.h"

#include "base/workers.h"
#include "guest/commands/commands.h"
#include "guest/environment_socket.h"
#include "guest/files/calls.h"
#include "guest/files/watches.h"
#include "guest/metrics.h"
#include "guest/ports.h"

namespace airlock::guest {
namespace {

class Agent {
 public:
  Agent(const Executor& executor, Machine machine)
      : machine_(std::move(machine)), commands_(std::make_shared<Commands>(machine_.cgroups)) {
    shared_workers();
    spawn(executor, Metrics::keep_sampling(metrics_));
  }

  const Identity& identity() const { return identity_; }

  static Task<void> handle(std::shared_ptr<Agent> self, std::unique_ptr<Stream> stream) {
    const auto request = co_await channel::receive_request(*stream);
    Result<void> outcome;
    if (request) {
      outcome = co_await self->dispatch(*stream, *request);
    } else {
      outcome = Failure(request.error());
    }
    if (!outcome) {
      const pb::Reply failure = channel::failure_reply(outcome.error());
      if (!co_await channel::send_reply(*stream, failure)) co_return;
    }
    stream->finish();
  }

 private:
  Task<Result<void>> dispatch(Stream& stream, const pb::Request& request) {
    using enum pb::Request::CallCase;
    switch (request.call_case()) {
      case kActivate: return activate(stream, request.activate());
      case kGetEnvironment: return report_environment(stream);
      case kGetMetrics: return report_metrics(stream, request.get_metrics());
      case kGetLog: return answer(stream, &pb::Reply::mutable_log, commands_->history().log());
      case kSync: return files::sync(stream);
      case kPing: return answer_done(stream);
      case kTrust: return trust(stream, request.trust());

      case kStartProcess: return commands_->start(stream, identity_, request.start_process());
      case kAttachProcess: return commands_->attach(stream, request.attach_process());
      case kListProcesses: return commands_->list(stream);
      case kWriteInput: return commands_->write_input(stream, request.write_input());
      case kCloseStdin: return commands_->close_stdin(stream, request.close_stdin());
      case kSignalProcess: return commands_->signal(stream, request.signal_process());
      case kResizeTerminal: return commands_->resize(stream, request.resize_terminal());

      case kStat: return files::stat(stream, identity_, request.stat());
      case kListFolder: return files::list(stream, identity_, request.list_folder());
      case kMakeFolder: return files::make_folder(stream, identity_, request.make_folder());
      case kMove: return files::move(stream, identity_, request.move());
      case kRemove: return files::remove(stream, identity_, request.remove());
      case kReadFile: return files::read(stream, identity_, request.read_file());
      case kWriteFile: return files::write(stream, identity_, request.write_file());
      case kWatch: return watches_.stream_events(stream, identity_, request.watch());
      case kCreateWatcher:
        return watches_.create_watcher(stream, identity_, request.create_watcher());
      case kDrainWatcher: return watches_.drain_watcher(stream, request.drain_watcher());
      case kRemoveWatcher: return watches_.remove_watcher(stream, request.remove_watcher());

      case kDial: return dial(stream, request.dial());

      case CALL_NOT_SET: break;
    }
    return refuse();
  }

  static Task<Result<void>> refuse() {
    co_return fail(Code::unsupported, "this sandbox's guest is too old for that call");
  }

  Task<Result<void>> activate(Stream& stream, const pb::Activate& call) {
    CO_TRY(machine_.activate(call));
    if (call.has_identity()) {
      if (call.identity().host_name() != identity_->host_name()) {
        commands_->history() = History();
        metrics_->restart();
      }
      identity_ = std::make_shared<const pb::Identity>(call.identity());
    }
    co_return co_await answer_done(stream);
  }

  Task<Result<void>> trust(Stream& stream, const pb::Trust& call) const {
    CO_TRY(co_await offload([&] { return machine_.trust(call); }));
    co_return co_await answer_done(stream);
  }

  Task<Result<void>> report_environment(Stream& stream) {
    pb::Environment environment;
    *environment.mutable_variables() = identity_->environment();
    return answer(stream, &pb::Reply::mutable_environment, std::move(environment));
  }

  Task<Result<void>> report_metrics(Stream& stream, const pb::GetMetrics& call) {
    CO_TRY_LET(metrics, metrics_->report(call));
    co_return co_await answer(stream, &pb::Reply::mutable_metrics, std::move(metrics));
  }

  Machine machine_;
  Identity identity_ = std::make_shared<const pb::Identity>();
  std::shared_ptr<Commands> commands_;
  std::shared_ptr<Metrics> metrics_ = std::make_shared<Metrics>();
  Watches watches_;
};

}  // namespace

channel::Handler make_agent(const Executor& executor, Machine machine) {
  const std::string socket = machine.environment_socket;
  const auto agent = std::make_shared<Agent>(executor, std::move(machine));
  if (!socket.empty()) {
    spawn(executor, serve_environment(socket, [agent] { return agent->identity(); }));
  }
  return
      [agent](std::unique_ptr<Stream> stream) { return Agent::handle(agent, std::move(stream)); };
}

}  // namespace airlock::guest
