#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "supervisor/jail.h"
#include "supervisor/network.h"
#include "supervisor/qemu_command.h"
#include "supervisor/qemu_filter.h"

namespace airlock::supervisor {
namespace {

// Makes a node like the host's, under the current folder.
Result<void> copy_device(const std::string& path, uid_t owner) {
  struct stat device{};
  const auto copy = "." + path;
  if (stat(path.c_str(), &device) != 0 ||
      mknod(copy.c_str(), S_IFCHR | 0600, device.st_rdev) != 0 ||
      chown(copy.c_str(), owner, owner) != 0) {
    return fail_errno("give the jail {}", path);
  }
  return {};
}

// Listens under the current folder, on a descriptor that survives exec.
Result<void> listen_at(Door door, int number) {
  const Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_name(door).copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), 4) != 0 || dup2(listener.get(), number) != number) {
    return fail_errno("listen on {}", socket_name(door));
  }
  return {};
}

Result<void> furnish(const Jail& jail) {
  TRY(attach_grafts(jail, "."));
  if (symlink("usr/lib", "lib") != 0 || symlink("usr/lib64", "lib64") != 0) {
    return fail_errno("link the jail's libraries");
  }
  TRY(make_folder("dev", 0755));
  TRY(copy_device("/dev/null", jail.uid));
  TRY(copy_device("/dev/urandom", jail.uid));
  if (jail.machine.backend == Backend::qemu_kvm) TRY(copy_device("/dev/kvm", jail.uid));
  TRY_LET(tap, make_tap(jail.uid));
  if (dup2(tap.get(), qemu_tap_fd) != qemu_tap_fd) return fail_errno("hand QEMU its TAP");
  TRY(listen_at(Door::control, qemu_control_fd));
  return listen_at(Door::channel, qemu_channel_fd);
}

}  // namespace

Result<void> become_qemu(const Jail& jail) {
  auto command = qemu_command(jail.machine, jail.disk_rate, {});
  TRY(mount_jail_tmpfs(jail.layout));
  if (chdir(jail.layout.jails().c_str()) != 0) return fail_errno("enter the jail");
  TRY(furnish(jail));
  TRY(leave_host_behind(jail.uid));
  TRY(install_qemu_filter());
  return execute(command);
}

}  // namespace airlock::supervisor
