// bare_restore DATA_DIR [CHECKPOINT]: the floors of a create and of a checkpoint.
//
// For each line on standard input it starts the same QEMU as Airlock would, with the same devices
// but unjailed, restores the data directory's template, and prints the milliseconds from the spawn
// to the guest's first reply, which is to a ping. Making the disk, TAP and sockets is not counted.
// Given a checkpoint it restores that, and prints the time of QEMU's own full snapshot instead.

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/program.h"
#include "channel/call.h"
#include "channel/client.h"
#include "storage/checkpoints.h"
#include "supervisor/network.h"
#include "supervisor/qemu_command.h"
#include "vmm/qmp.h"

namespace airlock {
namespace {

struct Socket {
  Fd listener;
  Fd connection;
};

// Its address is one that the kernel picks, in the abstract namespace.
Result<Socket> make_socket() {
  Socket made{Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
              Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  sockaddr_un address{.sun_family = AF_UNIX};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(made.listener.get(), generic, sizeof address.sun_family) != 0 ||
      listen(made.listener.get(), 1) != 0 ||
      getsockname(made.listener.get(), generic, &size) != 0 ||
      connect(made.connection.get(), generic, size) != 0) {
    return fail_errno("make a socket");
  }
  return made;
}

// The runtime's QEMU runs on its own loader and libraries.
std::vector<std::string> bare_command(const Layout& layout, const supervisor::Machine& machine,
                                      const std::string& own) {
  const auto runtime = layout.runtime(machine.runtime);
  const supervisor::JailView view{runtime + "/guest", own, layout.checkpoint(*machine.origin),
                                  runtime + "/qemu/usr"};
  auto command = supervisor::qemu_command(machine, Settings().disk_rate, view);
  command.insert(command.begin(), {view.qemu + "/lib64/ld-linux-x86-64.so.2", "--inhibit-cache",
                                   "--library-path", view.qemu + "/lib/x86_64-linux-gnu"});
  return command;
}

Result<pid_t> spawn_qemu(std::vector<std::string> command, const Fd& control, const Fd& channel,
                         const Fd& tap) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  OnExit free_actions([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, control.get(), supervisor::qemu_control_fd);
  posix_spawn_file_actions_adddup2(&actions, channel.get(), supervisor::qemu_channel_fd);
  posix_spawn_file_actions_adddup2(&actions, tap.get(), supervisor::qemu_tap_fd);
  const auto argv = as_argv(command);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  if (error != 0) return wrap(error_from_errno(error), "run {}", command[0]);
  return pid;
}

Task<Result<Fd>> hand_over(std::shared_ptr<Fd> connection) {
  if (!*connection) co_return fail(Code::unavailable, "QEMU has hung up");
  co_return std::move(*connection);
}

Task<Result<void>> ping(Fd socket) {
  const auto connection = std::make_shared<Fd>(std::move(socket));
  const auto client = channel::Client::start(co_await this_executor,
                                             [connection] { return hand_over(connection); });
  CO_TRY_LET(stream, client->open());
  pb::Request request;
  request.mutable_ping();
  CO_TRY(co_await channel::send_request(*stream, request));
  CO_TRY(co_await channel::receive_reply(*stream, pb::Reply::kDone));
  co_return ok();
}

// The VM is stopped throughout. The file is not synced, and QEMU's limit on bandwidth is lifted.
Task<Result<Duration>> time_full_snapshot(Fd control, std::string path) {
  CO_TRY_LET(qmp, co_await vmm::Qmp::greet(std::move(control)));
  const json::object unlimited{{"max-bandwidth", int64_t{1} << 40}};
  const json::object to_file{{"uri", "file:" + path}};
  const json::object no_change{{"capabilities", json::array()}};
  CO_TRY(co_await qmp.execute("migrate-set-parameters", unlimited));
  const auto start = steady_now();
  CO_TRY(co_await qmp.execute("stop"));
  CO_TRY(co_await qmp.execute("migrate", to_file));
  // This is refused until the migration has ended.
  while (!co_await qmp.execute("migrate-set-capabilities", no_change)) co_await sleep_for(2ms);
  co_return steady_now() - start;
}

Result<CheckpointId> find_checkpoint(const Layout& layout, const std::string& name) {
  if (!name.empty()) return CheckpointId::parse(name);
  TRY_LET(all, storage::list_checkpoints(layout));
  if (all.size() != 1) return fail(Code::conflict, "there must be exactly one checkpoint");
  return all[0];
}

Task<Result<Duration>> measure(Layout layout, std::string name) {
  CO_TRY_LET(checkpoint, find_checkpoint(layout, name));
  CO_TRY_LET(manifest, storage::read_manifest(layout, checkpoint));
  if (manifest.backend == Backend::firecracker) {
    co_return fail(Code::unsupported, "there is no floor for Firecracker yet");
  }
  const supervisor::Machine machine{VmId::generate(), manifest.backend, manifest.runtime,
                                    manifest.shape, checkpoint};
  const auto own = layout.pool() + "/bare-" + machine.id.str();
  CO_TRY(make_folder(own, 0700));
  OnExit remove_disk([&] { std::ignore = remove_tree(own); });
  CO_TRY(reflink(storage::checkpoint_disk(layout, checkpoint), own + "/disk", 0600));
  CO_TRY_LET(control, make_socket());
  CO_TRY_LET(channel, make_socket());
  if (unshare(CLONE_NEWNET) != 0) co_return fail_errno("make a network namespace");
  CO_TRY_LET(tap, supervisor::make_tap(0));
  auto command = bare_command(layout, machine, own);

  const auto start = steady_now();
  CO_TRY_LET(pid, spawn_qemu(std::move(command), control.listener, channel.listener, tap));
  OnExit end_qemu([pid = pid] {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  });
  CO_TRY(co_await with_deadline(ping(std::move(channel.connection)), deadline_in(60s),
                                "the guest did not answer"));
  if (name.empty()) co_return steady_now() - start;
  co_return co_await with_deadline(time_full_snapshot(std::move(control.connection), own + "/full"),
                                   deadline_in(5min), "QEMU did not finish its snapshot");
}

}  // namespace
}  // namespace airlock

int main(int argc, char** argv) {
  using namespace airlock;
  if (argc != 2 && argc != 3) return std::cerr << "usage: bare_restore DATA_DIR [CHECKPOINT]\n", 2;
  std::signal(SIGPIPE, SIG_IGN);
  for (std::string line; std::getline(std::cin, line);) {
    const auto taken = run_loop(measure({argv[1]}, argc == 3 ? argv[2] : ""));
    if (!taken) return std::cerr << "bare_restore: " << taken.error().message << '\n', 1;
    std::cout << std::chrono::duration<double, std::milli>(*taken).count() << '\n' << std::flush;
  }
}
