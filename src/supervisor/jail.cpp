#include "supervisor/jail.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/program.h"

namespace airlock::supervisor {

Result<Fd> open_in_data_directory(const Layout& layout, const std::string& path, int flags) {
  TRY_LET(root, open_file(layout.root, O_PATH | O_DIRECTORY));
  return open_beneath(root.get(), path.substr(layout.root.size() + 1), flags);
}

Result<void> mount_jail_tmpfs(const Layout& layout) {
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    return fail_errno("make the jail's mounts private");
  }
  if (mount("jail", layout.jails().c_str(), "tmpfs", MS_NOSUID, "mode=755,size=32m,nr_inodes=64") !=
      0) {
    return fail_errno("mount the jail");
  }
  return {};
}

Result<void> attach_grafts(const Jail& jail, const std::string& root) {
  for (const auto& graft : jail.grafts) {
    const auto place = root + graft.place;
    TRY(make_folder(place, 0755));
    if (move_mount(graft.tree.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0) {
      return fail_errno("mount {} in the jail", graft.place);
    }
  }
  return {};
}

Result<void> bound_capabilities(const std::vector<int>& kept) {
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if (std::ranges::find(kept, capability) != kept.end()) continue;
    if (prctl(PR_CAPBSET_DROP, capability) != 0) return fail_errno("drop a capability");
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return fail_errno("forgo new privileges");
  return {};
}

Result<void> leave_host_behind(uid_t uid) {
  if (syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0 || chdir("/") != 0 ||
      mount(nullptr, "/", nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NOEXEC,
            nullptr) != 0) {
    return fail_errno("enter the jail");
  }
  TRY(bound_capabilities({}));
  if (setresgid(uid, uid, uid) != 0 || setresuid(uid, uid, uid) != 0) {
    return fail_errno("become uid {}", uid);
  }
  return {};
}

Result<void> execute(std::vector<std::string>& command) {
  const auto argv = as_argv(command);
  const std::array<char*, 1> no_environment{};
  execve(argv[0], argv.data(), no_environment.data());
  return fail_errno("run {}", command[0]);
}

}  // namespace airlock::supervisor
