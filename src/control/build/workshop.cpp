#include "control/build/workshop.h"

#include "channel/command.h"
#include "control/creation.h"
#include "control/lookups.h"
#include "database/inheritance.h"
#include "database/networks.h"
#include "database/replicas.h"
#include "database/sandboxes.h"
#include "model/templates/ready_check.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr Duration longest_wait_for_room = 30min;
constexpr Duration longest_command = 2h;
// With no ready command, this is all the time that a start command has to get going, or to fail.
constexpr Duration settling_time = 5s;
constexpr size_t quoted_check_bytes = 2 * KiB;

pb::StartProcess process_for(const Action& action) {
  pb::StartProcess process;
  process.set_user(action.user);
  process.set_end_at_exit(true);
  pb::Command& command = *process.mutable_command();
  command.set_program(action.command.front());
  for (size_t at = 1; at < action.command.size(); ++at) command.add_arguments(action.command[at]);
  command.set_folder(action.folder);
  for (const auto& [name, value] : action.environment) {
    pb::Pair& variable = *command.add_environment();
    variable.set_name(name);
    variable.set_value(value);
  }
  return process;
}

}  // namespace

Task<Result<void>> Workshop::try_booting(const Template& source) {
  co_await close();
  const Need need{.memory_mib = source.shape.memory_mib};
  Result<NodeId> node = Failure(Error());
  if (source.checkpoint) {
    node = co_await parts_.placer.for_origin({*source.checkpoint, Contents::disk}, need);
  } else {
    node = prepared_on_ ? *prepared_on_ : parts_.fleet.place(need);
  }
  CO_TRY(node);
  Sandbox wish = new_sandbox(project_, source, *node, std::nullopt, parts_.options.now());
  wish.is_builder = true;
  wish.lifecycle.durable = false;
  wish.pause.contents = Contents::disk;
  sandbox_ = wish.id;
  claim_ = parts_.claims->hold(database::builder_claim(wish.id));
  CO_TRY(co_await start_new(parts_, wish, [&](Connection& db) -> Result<Sandbox> {
    TRY(parts_.claims->take(db, claim_));
    if (wish.head) TRY(require_ready(db, *wish.head));
    TRY(database::insert_sandbox(db, wish, {}, source.environment, std::nullopt));
    TRY(database::write_setup(db, wish.id, {source.setup.user, source.setup.folder}));
    TRY(database::write_policy(db, wish.id, {.open = true}));
    return wish;
  }));
  co_await log_.say("working in sandbox " + wish.id.str(), LogLevel::debug);
  co_return ok();
}

Task<Result<void>> Workshop::boot(Template source) {
  CO_TRY_LET(status, co_await parts_.fleet.status());
  const bool could_fit = source.shape.memory_mib <= status.memory_capacity_mib;
  const Deadline deadline = deadline_in(longest_wait_for_room);
  for (bool is_first = true;; is_first = false) {
    auto booted = co_await try_booting(source);
    if (booted) co_return booted;
    // In a cluster, its disk may have to leave a node that is being drained.
    const Code code = booted.error().code;
    const bool is_moving = code == Code::unavailable && parts_.options.replica && source.checkpoint;
    if ((code != Code::exhausted && !is_moving) || !could_fit || steady_now() > deadline) {
      co_return booted;
    }
    if (is_first) co_await log_.say("waiting for room on the node");
    co_await sleep_for(2s);
  }
}

Task<Result<Sandbox>> Workshop::awake() const {
  return parts_.find_awake(project_, sandbox_.value());
}

// Fails only if the input does. A command that stops reading says why by itself.
Task<Result<void>> Workshop::feed(const Sandbox& sandbox, uint32_t pid, net::BodyReader& input,
                                  bool& is_whole) const {
  pb::Request request;
  request.mutable_write_input()->mutable_process()->set_pid(pid);
  CO_TRY_LET(stream, co_await parts_.open_guest(sandbox.id, sandbox.node, node::Use::access));
  CO_TRY(co_await channel::send_request(*stream, request));
  if (!co_await channel::receive_reply(*stream, pb::Reply::kDone)) co_return ok();
  for (;;) {
    CO_TRY_LET(piece, co_await input.read());
    if (piece.empty()) break;
    if (!co_await stream->send(channel::FrameKind::data, piece)) co_return ok();
  }
  is_whole = true;
  stream->finish();
  if (!co_await channel::receive_reply(*stream, pb::Reply::kDone)) co_return ok();

  request.mutable_close_stdin()->set_pid(pid);
  CO_TRY_LET(closing, co_await parts_.open_guest(sandbox.id, sandbox.node, node::Use::access));
  CO_TRY(co_await channel::send_request(*closing, request));
  std::ignore = co_await channel::receive_reply(*closing, pb::Reply::kDone);
  co_return ok();
}

Task<Result<void>> Workshop::execute(Action action, net::BodyReader* input,
                                     channel::OutputSink sink) {
  CO_TRY_LET(sandbox, co_await awake());
  CO_TRY_LET(stream, co_await parts_.open_guest(sandbox.id, sandbox.node, node::Use::access));
  auto process = process_for(action);
  process.set_open_stdin(input != nullptr);
  const auto pid = co_await channel::start_process(*stream, std::move(process));
  // E2B's clients know this wording.
  if (!pid && pid.error().code == Code::unauthenticated)
    co_return wrap(pid.error(), "unauthenticated");
  CO_TRY(pid);

  std::optional<Result<void>> fed;
  bool is_whole = input == nullptr;
  const auto until_input_fails = [&]() -> Task<void> {
    fed = input == nullptr ? ok() : co_await feed(sandbox, *pid, *input, is_whole);
    if (*fed) co_await forever();
  };
  const auto ended = co_await unless(until_input_fails(), channel::follow_process(*stream, sink));
  if (!ended) co_return *fed;
  // The guest is not the one to say that an image was what its digest promised.
  if (*ended && !is_whole) {
    co_return fail(Code::protocol, "it ended before its input did");
  }
  co_return *ended;
}

Task<Result<void>> Workshop::run(Action action, net::BodyReader* input) {
  const auto outcome = co_await with_deadline(
      execute(std::move(action), input,
              [this](std::string_view bytes) { return log_.add_output(bytes); }),
      patient_deadline(longest_command), "it took more than the two hours that a step may");
  co_await log_.end_output();
  co_return outcome;
}

Task<Result<CheckpointId>> Workshop::capture(Contents contents, Record record) {
  CO_TRY_LET(sandbox, co_await awake());
  const auto then = [record](Connection& db, Sandbox&, const Checkpoint& checkpoint) {
    return record(db, checkpoint.id).map([] { return std::string(); });
  };
  const auto taken = co_await parts_.captures->take(sandbox, {contents, Cause::build, true, then});
  if (!taken) co_return wrap(taken.error(), "take a checkpoint");
  co_return taken->id;
}

Task<Result<void>> Workshop::start_up(const Startup& startup) {
  const auto action_for = [&](std::string line) {
    return shell_action(std::move(line), startup.user, startup.folder, {});
  };
  const bool has_check = !startup.ready.empty();
  const Action check = action_for(with_stand_ins(startup.ready));
  // Only the last try's output is of interest.
  std::string printed;
  const auto keep = [&](std::string_view bytes) -> Task<void> {
    printed += bytes.substr(0, quoted_check_bytes - printed.size());
    co_return;
  };
  const auto try_once = [&]() -> Task<Result<void>> {
    printed.clear();
    if (has_check) co_return co_await execute(check, nullptr, keep);
    co_await sleep_for(settling_time);
    co_return ok();
  };
  if (!startup.command.empty()) co_await log_.say("start: " + printable(startup.command));
  if (has_check) co_await log_.say("ready: " + printable(startup.ready));
  const auto ready = co_await channel::await_ready(
      execute(action_for(startup.command), nullptr,
              [this](std::string_view bytes) { return log_.add_output(bytes); }),
      try_once, has_check ? startup.ready_timeout : default_ready_timeout);
  co_await log_.end_output();
  if (!ready) co_await log_.add_output(printed);
  co_await log_.end_output();
  co_return ready;
}

Task<Result<CheckpointId>> Workshop::bake(Template source, Record record) {
  const Setup& setup = source.setup;
  CO_TRY(co_await boot(source));
  // This also leaves the shell in the page cache, which every clone shares.
  if (auto tried = co_await run(shell_action("true", setup.user, setup.folder, {})); !tried) {
    co_return wrap(tried.error(), "run a shell as {}", printable(setup.user, 64));
  }
  if (!setup.startup.command.empty() || !setup.startup.ready.empty()) {
    CO_TRY(co_await start_up(setup.startup));
  }
  co_return co_await capture(Contents::full, std::move(record));
}

Task<void> Workshop::close() {
  if (!sandbox_) co_return;
  // If this fails, the next start of the server ends it.
  std::ignore = co_await parts_.database->write([&, now = parts_.options.now()](Connection& db) {
    return database::want_gone(db, *sandbox_, "its build had no more use for it", now);
  });
  std::ignore = co_await parts_.reconciler->reconcile(*sandbox_, {.wanted_gone = true});
  sandbox_.reset();
  claim_.reset();
}

}  // namespace airlock::control
