#include "supervisor/data_directory.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/program.h"
#include "supervisor/jails.h"
#include "supervisor/pool_volume.h"
#include "supervisor/protocol.h"

namespace airlock::supervisor {
namespace {

constexpr auto account_name = "airlock";

Result<void> make_owned_folder(const std::string& path, Account owner, mode_t mode) {
  TRY(make_folder(path, mode));
  if (lchown(path.c_str(), owner.uid, owner.gid) != 0)
    return fail_errno("set the owner of {}", path);
  return {};
}

Result<void> lock_by(const Fd& file, Deadline deadline) {
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || steady_now() >= deadline) return fail_errno("lock");
    std::this_thread::sleep_for(10ms);
  }
  return {};
}

Result<void> check_only_we_write(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return fail_errno("examine {}", path);
  if (status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return {};
  return fail(Code::forbidden,
              "{} can be changed by others than root: if you trust what it holds, `chown root` and "
              "`chmod go-w` it",
              path);
}

// Claiming a folder changes its owner and mode, which must not happen to /home by a slip.
Result<void> check_is_ours(const Layout& layout) {
  if (exists(layout.server_lock())) return {};
  TRY_LET(names, list_folder(layout.root));
  for (const auto& name : names) {
    if (name.ends_with(".toml") || name.ends_with(".log") || name == "lost+found") continue;
    return fail(
        Code::conflict,
        "{} is not a data directory of Airlock's, and holds {}: name an empty or new folder",
        layout.root, printable(name));
  }
  return {};
}

}  // namespace

Result<Account> find_or_add_account() {
  if (getpwnam(account_name) == nullptr) {
    const bool has_group = getgrnam(account_name) != nullptr;
    const auto added =
        run_program({"useradd", "--system", has_group ? "--gid=airlock" : "--user-group",
                     "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin", account_name},
                    patient_deadline(30s));
    // Another server may have added it meanwhile.
    if (!added && getpwnam(account_name) == nullptr)
      return wrap(added.error(), "add the user airlock");
  }
  const passwd* user = getpwnam(account_name);
  if (user == nullptr || user->pw_uid == 0) {
    return fail(Code::internal, "there must be a user airlock, other than root");
  }
  return Account{user->pw_uid, user->pw_gid};
}

Result<void> become(Account account, const Layout& layout) {
  if (setgroups(0, nullptr) != 0 || setresgid(account.gid, account.gid, account.gid) != 0 ||
      setresuid(account.uid, account.uid, account.uid) != 0 ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return fail_errno("become the user airlock");
  }
  if (chdir(layout.root.c_str()) != 0) {
    return fail(Code::forbidden,
                "the user airlock cannot enter {}: put the data directory where its parents let "
                "everyone through, such as /var/lib",
                layout.root);
  }
  return {};
}

Result<void> check_trusted(const Layout& layout) {
  if (geteuid() != 0) return ok();
  if (exists(layout.settings())) TRY(check_only_we_write(layout.settings()));
  return exists(layout.server_lock()) ? check_only_we_write(layout.root) : ok();
}

Result<Layout> claim_data_directory(const std::string& path, Account account) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return wrap(error_from_errno(error.value()), "make the data directory {}", path);
  Layout layout{std::filesystem::canonical(path, error)};
  if (error) return wrap(error_from_errno(error.value()), "find the data directory {}", path);
  TRY(check_is_ours(layout));
  // A control replica need not start as root, and may be given a volume that is not its own.
  if (geteuid() == 0) TRY(make_owned_folder(layout.root, {0, account.gid}, 0750));
  return layout;
}

Result<Fd> lock_as_server(const Layout& layout) {
  TRY_LET(lock, open_file(layout.server_lock(), O_RDWR | O_CREAT | O_NOFOLLOW, 0644));
  // Whoever asks if a server runs holds the lock for a moment, and so does one that was just
  // killed.
  if (!lock_by(lock, patient_deadline(1s))) {
    return fail(Code::conflict, "a server is already running on {} (process {})", layout.root,
                running_server(layout).value_or(0));
  }
  if (ftruncate(lock.get(), 0) != 0) return fail_errno("write {}", layout.server_lock());
  TRY(write_all(lock.get(), fmt::format("{}\n", getpid())));
  return std::move(lock);
}

std::optional<pid_t> running_server(const Layout& layout) {
  const auto lock = open_file(layout.server_lock(), O_RDONLY);
  if (!lock || flock(lock->get(), LOCK_SH | LOCK_NB) == 0) return std::nullopt;
  return parse_integer<pid_t>(trim(read_all(lock->get(), 32).value_or("")));
}

Result<Fd> lock_jails(const Layout& layout) {
  TRY_LET(lock, open_file(layout.jails() + "/.lock", O_RDWR | O_CREAT));
  if (!lock_by(lock, deadline_in(45s))) {
    return fail(Code::conflict, "an earlier airlock-supervisor of {} has not ended", layout.root);
  }
  return std::move(lock);
}

Result<void> set_up_state(const Layout& layout, Account account) {
  return make_owned_folder(layout.state(), account, 0750);
}

Result<void> set_up(const Layout& layout, Account account, std::optional<uint64_t> max_pool_size) {
  const Account root{0, account.gid};
  TRY(make_owned_folder(layout.jails(), root, 0750));
  TRY(make_owned_folder(layout.runtimes(), root, 0750));
  TRY(set_up_state(layout, account));
  TRY(mount_pool(layout, max_pool_size));
  TRY(make_owned_folder(layout.images(), root, 0750));
  for (const auto& folder : {layout.checkpoints(), layout.vms(), layout.set_aside()}) {
    TRY(make_owned_folder(folder, account, 0700));
  }
  return {};
}

Result<void> take_down(const Layout& layout) {
  if (exists(layout.jails())) {
    const auto lock = lock_jails(layout);
    if (!lock) return Failure(lock.error());
    Jails jails(layout);
    TRY_LET(vms, list_jails(layout));
    for (const auto& vm : vms) {
      for (const auto deadline = patient_deadline(30s);;) {
        TRY_LET(removal, jails.remove(vm));
        if (!removal.dying || !wait_for_exit(removal.dying, deadline)) break;
      }
    }
  }
  Cgroups::remove_if_empty(layout);
  return unmount_pool(layout);
}

Result<Started> start_supervisor(const Layout& layout, std::optional<uint64_t> max_pool_size) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("make a socket pair");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  OnExit free_actions([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), service_socket_fd);
  posix_spawn_file_actions_addclosefrom_np(&actions, service_socket_fd + 1);
  posix_spawn_file_actions_addchdir_np(&actions, "/");

  std::vector<std::string> command = {own_folder() + "/airlock-supervisor", layout.root,
                                      std::to_string(max_pool_size.value_or(0))};
  const auto argv = as_argv(command);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  if (error != 0) return wrap(error_from_errno(error), "run {}", command[0]);
  TRY_LET(process, open_process(pid));
  return Started{std::move(ours), std::move(process)};
}

}  // namespace airlock::supervisor
