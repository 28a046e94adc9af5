// The commands that pause, fork and roll back, and those of checkpoints and snapshots.
#include <unistd.h>

#include "base/file.h"
#include "cli/client/calls.h"
#include "cli/client/commands.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr Duration quiet_time = 2s;

// A terminal gets one line that is written over, and a log a line every ten seconds.
class Progress {
 public:
  Progress(Remote server, std::string id, std::string doing)
      : server_(std::move(server)), id_(std::move(id)), doing_(std::move(doing)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (on_terminal_ && shown_) std::ignore = write_all(STDERR_FILENO, erase_line);
  }

  Task<void> show() {
    const Deadline began = steady_now();
    for (co_await sleep_for(quiet_time);; co_await sleep_for(on_terminal_ ? 500ms : 10s)) {
      const auto state = co_await server_.call("GET", "/airlock/v1/sandboxes/" + id_);
      const std::string detail = state ? text_of(*state, "progress") : "";
      const auto line = fmt::format("{}, {} s{}{}", doing_, (steady_now() - began) / 1s,
                                    detail.empty() ? "" : "; ", printable(detail, 60));
      shown_ = true;
      if (on_terminal_) {
        std::ignore = write_all(STDERR_FILENO, erase_line + line);
      } else {
        tell(line);
      }
    }
  }

 private:
  static constexpr auto erase_line = "\r\x1b[K";

  Remote server_;
  std::string id_;
  std::string doing_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  bool shown_ = false;
};

// `route` has {} for the sandbox.
Task<Result<json::value>> post(Result<Remote> server, std::string id,
                               fmt::format_string<std::string&> route, json::object body,
                               std::string doing) {
  CO_TRY(SandboxId::parse(id));
  CO_TRY(server);
  Progress progress(*server, id, std::move(doing));
  co_return *co_await unless(progress.show(), server->call("POST", fmt::format(route, id),
                                                           std::move(body), long_call_time));
}

json::object with_memory(Contents contents) { return {{"memory", contents == Contents::full}}; }

std::string bytes_of(const json::value& item, std::string_view field) {
  return human_size(parse_integer<uint64_t>(text_of(item, field)).value_or(0));
}

// The route that deletes one would as well delete a template of that name.
Task<Result<json::value>> remove_snapshot(Remote& server, const std::string& name) {
  CO_TRY_LET(found, co_await server.list("/snapshots?name=" + net::percent_encode(name)));
  if (found.empty()) co_return fail(Code::not_found, "there is no such snapshot");
  co_return co_await server.call(
      "DELETE", "/templates/" + net::percent_encode(text_of(found[0], "snapshotID")));
}

}  // namespace

Result<int> pause_sandbox(const Layout& layout, const std::string& id, Contents contents) {
  const auto paused = run_loop(post(Remote::for_project(layout), id, "/sandboxes/{}/pause",
                                    with_memory(contents), "pausing"));
  if (!paused && paused.error().code != Code::conflict) return Failure(paused.error());
  if (!paused) tell(paused.error().message);
  return 0;
}

Result<int> resume_sandbox(const Layout& layout, const std::string& id, Contents contents) {
  TRY_LET(reply, run_loop(post(Remote::for_project(layout), id, "/airlock/v1/sandboxes/{}/resume",
                               with_memory(contents), "resuming")));
  if (text_of(reply, "resumed") == "false") tell(fmt::format("sandbox {} is running already", id));
  return 0;
}

Result<int> fork_sandbox(const Layout& layout, const std::string& id, const ForkOptions& options) {
  json::object body{{"count", options.count}};
  if (options.timeout_seconds) body["timeout"] = *options.timeout_seconds;
  if (options.inherit_secrets) body["inheritSecrets"] = true;
  if (options.checkpoint) body["checkpointID"] = *options.checkpoint;
  TRY_LET(reply, run_loop(post(Remote::for_project(layout), id, "/airlock/v1/sandboxes/{}/fork",
                               std::move(body), "forking")));
  TRY_LET(entries, as_list(std::move(reply)));
  std::string ids;
  int exit_code = 0;
  for (auto& entry : entries) {
    if (!entry.is_object()) return fail(Code::protocol, "the server's reply names no sandbox");
    auto& outcome = entry.get_object();
    if (outcome.contains("sandbox")) {
      ids += printable(text_of(outcome["sandbox"], "sandboxID")) + "\n";
    } else {
      tell(printable(text_of(outcome["error"], "message")));
      exit_code = 1;
    }
  }
  TRY(print(ids));
  return exit_code;
}

Result<int> take_checkpoint(const Layout& layout, const std::string& id, Contents contents) {
  TRY_LET(reply,
          run_loop(post(Remote::for_project(layout), id, "/airlock/v1/sandboxes/{}/checkpoints",
                        with_memory(contents), "taking a checkpoint")));
  return print(printable(text_of(reply, "checkpointID")) + "\n");
}

Result<int> roll_back(const Layout& layout, const std::string& id, const std::string& checkpoint) {
  TRY(CheckpointId::parse(checkpoint));
  TRY_LET(reply, run_loop(post(Remote::for_project(layout), id, "/airlock/v1/sandboxes/{}/rollback",
                               {{"checkpointID", checkpoint}}, "rolling back")));
  const std::string undo = printable(text_of(reply, "undoCheckpointID"));
  if (undo.empty()) return 0;
  tell(fmt::format("to undo this: airlock rollback {} {}", id, undo));
  return print(undo + "\n");
}

Result<int> list_checkpoints(const Layout& layout, const std::string& id, Format format) {
  TRY(SandboxId::parse(id));
  return run_loop(print_listing(Remote::for_project(layout),
                                fmt::format("/airlock/v1/sandboxes/{}/checkpoints", id),
                                {{"ID", "checkpointID"},
                                 {"CONTENTS", "contents"},
                                 {"CAUSE", "cause"},
                                 {"TAKEN", "takenAt", time_of},
                                 {"ADDED", "addedBytes", bytes_of},
                                 {"UPLOADED", "uploadedAt", time_of}},
                                format));
}

Result<int> remove_checkpoints(const Layout& layout, const std::string& id,
                               const std::vector<std::string>& checkpoints) {
  TRY(SandboxId::parse(id));
  return remove_each(Remote::for_project(layout), checkpoints,
                     delete_from(fmt::format("/airlock/v1/sandboxes/{}/checkpoints/", id)));
}

Result<int> list_snapshots(const Layout& layout, Format format) {
  return run_loop(
      print_listing(Remote::for_project(layout), "/snapshots", {{"ID", "snapshotID"}}, format));
}

Result<int> remove_snapshots(const Layout& layout, const std::vector<std::string>& names) {
  return remove_each(Remote::for_project(layout), names, remove_snapshot);
}

}  // namespace airlock::cli
