#include "guest/commands/launch.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <map>

#include "base/file.h"
#include "base/text.h"
#include "guest/system/trust.h"
#include "model/guest_defaults.h"

namespace airlock::guest {
namespace {

using channel::FrameKind;
using Variables = std::map<std::string_view, std::string_view>;

bool holds_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

Variables variables_for(const User& user, const pb::Identity& identity,
                        const pb::Command& command) {
  Variables variables = {
      {"PATH", default_path}, {"HOME", user.home}, {"USER", user.name}, {"LOGNAME", user.name}};
  variables.insert(trust_variables.begin(), trust_variables.end());
  for (const pb::Pair& pair : identity.environment()) variables[pair.name()] = pair.value();
  for (const pb::Pair& pair : command.environment()) variables[pair.name()] = pair.value();
  return variables;
}

std::vector<std::string> places_of(const std::string& program, std::string_view search_path) {
  if (program.find('/') != std::string::npos) return {program};
  std::vector<std::string> places;
  for (const auto folder : split(search_path, ':')) places.push_back(join_path(folder, program));
  return places;
}

Result<ChildPlan> plan_child(const pb::Identity& identity, const Caller& caller,
                             const pb::Command& command) {
  if (command.program().empty()) return fail(Code::invalid_argument, "no program was given");
  TRY_LET(folder, caller.resolve(command.folder()));
  const Variables variables = variables_for(caller.user, identity, command);
  ChildPlan plan{.programs = places_of(command.program(), variables.at("PATH")),
                 .arguments = {command.program()},
                 .folder = std::move(folder),
                 .uid = caller.user.uid,
                 .gid = caller.user.gid,
                 .groups = caller.accounts.groups_of(caller.user)};
  plan.arguments.insert(plan.arguments.end(), command.arguments().begin(),
                        command.arguments().end());
  for (const auto& word : plan.arguments) {
    if (holds_nul(word)) return fail(Code::invalid_argument, "the command holds a NUL byte");
  }
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.find('=') != std::string_view::npos || holds_nul(name) ||
        holds_nul(value)) {
      return fail(Code::invalid_argument, "the environment variable \"{}\" is not valid",
                  printable(name, 64));
    }
    plan.environment.push_back(std::string(name).append("=").append(value));
  }
  return plan;
}

struct Pipe {
  Fd read_end;
  Fd write_end;
};

// It is the user's, or the command could not open /dev/stdout.
Result<Pipe> make_pipe(const User& user) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("make a pipe");
  Pipe pipe{Fd(ends[0]), Fd(ends[1])};
  if (user.uid != 0 && fchown(ends[0], user.uid, user.gid) != 0) return fail_errno("make a pipe");
  return pipe;
}

// These two fill in our ends, and give the child's: its 0, 1 and 2, or one terminal for all three.
Result<std::vector<Fd>> connect_pipes(Launched& ours, const User& user, bool open_stdin) {
  std::vector<Fd> theirs;
  if (open_stdin) {
    TRY_LET(pipe, make_pipe(user));
    ours.input = std::move(pipe.write_end);
    theirs.push_back(std::move(pipe.read_end));
  } else {
    TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
    theirs.push_back(std::move(nothing));
  }
  for (const auto kind : {FrameKind::standard_output, FrameKind::standard_error}) {
    TRY_LET(pipe, make_pipe(user));
    ours.outputs.push_back({kind, std::move(pipe.read_end)});
    theirs.push_back(std::move(pipe.write_end));
  }
  return theirs;
}

Result<std::vector<Fd>> connect_terminal(Launched& ours, const User& user,
                                         const pb::TerminalSize& size) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  TRY_LET(master, open_file("/dev/ptmx", flags));
  TRY(resize_terminal(master.get(), size));
  if (unlockpt(master.get()) != 0) return fail_errno("unlock a terminal");
  std::vector<Fd> theirs;
  const Fd& slave = theirs.emplace_back(ioctl(master.get(), TIOCGPTPEER, flags));
  if (!slave || fchown(slave.get(), user.uid, -1) != 0) return fail_errno("open a terminal");
  ours.input = Fd(fcntl(master.get(), F_DUPFD_CLOEXEC, 0));
  if (!ours.input) return fail_errno("open a terminal");
  ours.outputs.push_back({FrameKind::terminal, std::move(master)});
  return theirs;
}

}  // namespace

Result<Launched> launch(const pb::Identity& identity, const pb::StartProcess& call,
                        CommandCgroups* cgroups) {
  TRY_LET(caller, Caller::find(identity, call.user()));
  TRY_LET(plan, plan_child(identity, caller, call.command()));

  Launched launched;
  plan.on_terminal = call.has_terminal();
  TRY_LET(theirs, plan.on_terminal ? connect_terminal(launched, caller.user, call.terminal())
                                   : connect_pipes(launched, caller.user, call.open_stdin()));
  for (size_t fd = 0; fd < 3; ++fd) plan.standard_fds[fd] = theirs[fd % theirs.size()].get();
  if (cgroups != nullptr) {
    TRY_LET(cgroup, cgroups->take());
    launched.cgroup = std::move(cgroup);
    plan.cgroup = launched.cgroup->fd();
  }
  TRY_LET(child, start_child(std::move(plan)));
  launched.child = std::move(child);
  return launched;
}

Result<void> resize_terminal(int terminal, const pb::TerminalSize& size) {
  if (size.rows() > UINT16_MAX || size.columns() > UINT16_MAX) {
    return fail(Code::invalid_argument, "a terminal has at most {} rows or columns", UINT16_MAX);
  }
  const winsize window{.ws_row = static_cast<uint16_t>(size.rows()),
                       .ws_col = static_cast<uint16_t>(size.columns())};
  if (ioctl(terminal, TIOCSWINSZ, &window) != 0) return fail_errno("resize the terminal");
  return ok();
}

}  // namespace airlock::guest
