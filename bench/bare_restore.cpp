// bare_restore DATA_DIR: the VMM with nothing of Airlock's around it, for the benchmarks.
//
// It starts the same QEMU as Airlock would, with the same devices but unjailed. It takes orders on
// standard input, and answers each with a line that has a pid and milliseconds for each VM:
//
//   ping CHECKPOINT COUNT   Restores that many at once. From the first spawn to the guest's reply.
//   run CHECKPOINT COUNT    The same, to the first output of `echo hello` in a login shell.
//   snapshot                The time of QEMU's own full snapshot of the newest VM.
//   end                     Ends every VM, as the end of the input does.
//
// Making a VM's disk, TAP and sockets is not counted.

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <deque>
#include <iostream>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/program.h"
#include "channel/call.h"
#include "channel/client.h"
#include "channel/command.h"
#include "model/templates/setup.h"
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

Task<Result<Deadline>> ping(channel::Stream& stream) {
  pb::Request request;
  request.mutable_ping();
  CO_TRY(co_await channel::send_request(stream, request));
  CO_TRY(co_await channel::receive_reply(stream, pb::Reply::kDone));
  co_return steady_now();
}

Task<Result<Deadline>> echo(channel::Stream& stream) {
  pb::StartProcess start;
  start.set_user(Setup().user);
  start.set_end_at_exit(true);
  start.mutable_command()->set_program("/bin/bash");
  for (const auto* word : {"-l", "-c", "echo hello"}) start.mutable_command()->add_arguments(word);
  CO_TRY(co_await channel::start_process(stream, std::move(start)));
  std::optional<Deadline> printed;
  CO_TRY(co_await channel::follow_process(stream, [&](std::string_view) -> Task<void> {
    if (!printed) printed = steady_now();
    co_return;
  }));
  if (!printed) co_return fail(Code::internal, "the command printed nothing");
  co_return *printed;
}

// Gives the time of the guest's answer.
using Question = Task<Result<Deadline>> (*)(channel::Stream&);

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

class BareVm {
 public:
  BareVm() = default;
  BareVm(const BareVm&) = delete;
  BareVm& operator=(const BareVm&) = delete;
  ~BareVm() {
    if (pid_ != 0) {
      kill(pid_, SIGKILL);
      waitpid(pid_, nullptr, 0);
    }
    if (!own_.empty()) std::ignore = remove_tree(own_);
  }

  Result<void> prepare(const Layout& layout, const CheckpointId& checkpoint) {
    TRY_LET(manifest, storage::read_manifest(layout, checkpoint));
    if (manifest.backend == Backend::firecracker) {
      return fail(Code::unsupported, "there is no floor for Firecracker yet");
    }
    const supervisor::Machine machine{VmId::generate(), manifest.backend, manifest.runtime,
                                      manifest.shape,   checkpoint,       manifest.machine_version};
    own_ = layout.pool() + "/bare-" + machine.id.str();
    command_ = bare_command(layout, machine, own_);
    TRY(make_folder(own_, 0700));
    TRY(reflink(storage::checkpoint_disk(layout, checkpoint), own_ + "/disk", 0600));
    for (Socket* each : {&control_, &channel_}) {
      TRY_LET(made, make_socket());
      *each = std::move(made);
    }
    if (unshare(CLONE_NEWNET) != 0) return fail_errno("make a network namespace");
    TRY_LET(tap, supervisor::make_tap(0));
    tap_ = std::move(tap);
    return ok();
  }

  // The channel stays open afterwards, as that of an idle sandbox does.
  Task<Result<Deadline>> start_and_ask(Question ask) {
    CO_TRY_LET(pid, spawn_qemu(command_, control_.listener, channel_.listener, tap_));
    pid_ = pid;
    const auto connection =
        std::make_shared<Fd>(fcntl(channel_.connection.get(), F_DUPFD_CLOEXEC, 0));
    const auto client = channel::Client::start(co_await this_executor,
                                               [connection] { return hand_over(connection); });
    CO_TRY_LET(stream, client->open());
    co_return co_await with_deadline(ask(*stream), deadline_in(5min), "the guest did not answer");
  }

  Task<Result<Duration>> snapshot() {
    return with_deadline(time_full_snapshot(std::move(control_.connection), own_ + "/full"),
                         deadline_in(5min), "QEMU did not finish its snapshot");
  }

  std::string report(Duration taken) const {
    return fmt::format("{} {} ", pid_, std::chrono::duration<double, std::milli>(taken).count());
  }

 private:
  std::string own_;
  std::vector<std::string> command_;
  Socket control_;
  Socket channel_;
  Fd tap_;
  pid_t pid_ = 0;
};

Result<std::string> restore(std::deque<BareVm>& vms, const Layout& layout,
                            const CheckpointId& checkpoint, size_t count, Question ask) {
  const size_t first = vms.size();
  while (vms.size() < first + count) TRY(vms.emplace_back().prepare(layout, checkpoint));
  std::vector<std::optional<Result<Deadline>>> answers(count);
  Task<void> all = store(vms[first].start_and_ask(ask), answers[0]);
  for (size_t at = 1; at < count; ++at) {
    all = both(std::move(all), store(vms[first + at].start_and_ask(ask), answers[at]));
  }
  const auto start = steady_now();
  run_loop(std::move(all));
  std::string report;
  for (size_t at = 0; at < count; ++at) {
    TRY_LET(answered, *answers[at]);
    report += vms[first + at].report(answered - start);
  }
  return report;
}

Result<std::string> obey(std::deque<BareVm>& vms, const Layout& layout, std::string_view order) {
  if (order == "end") {
    vms.clear();
    return "";
  }
  if (order == "snapshot" && !vms.empty()) {
    TRY_LET(taken, run_loop(vms.back().snapshot()));
    return vms.back().report(taken);
  }
  const auto words = split(order, ' ');
  const size_t count = words.size() == 3 ? parse_integer<size_t>(words[2]).value_or(0) : 0;
  if (count == 0 || (words[0] != "ping" && words[0] != "run")) {
    return fail(Code::invalid_argument, "see the top of bench/bare_restore.cpp for its orders");
  }
  TRY_LET(checkpoint, CheckpointId::parse(words[1]));
  return restore(vms, layout, checkpoint, count, words[0] == "ping" ? ping : echo);
}

}  // namespace
}  // namespace airlock

int main(int argc, char** argv) {
  using namespace airlock;
  if (argc != 2) return std::cerr << "usage: bare_restore DATA_DIR\n", 2;
  std::signal(SIGPIPE, SIG_IGN);
  std::deque<BareVm> vms;
  for (std::string order; std::getline(std::cin, order);) {
    const auto report = obey(vms, {argv[1]}, order);
    if (!report) return std::cerr << "bare_restore: " << report.error().message << '\n', 1;
    std::cout << *report << '\n' << std::flush;
  }
}
