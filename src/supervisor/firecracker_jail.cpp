#include <linux/capability.h>

#include <cstdlib>

#include "base/file.h"
#include "supervisor/jail.h"
#include "supervisor/network.h"

namespace airlock::supervisor {

// Firecracker's own jailer finishes what is begun here: it copies Firecracker in, makes the
// devices, enters the root, and gives up the uid and with it every capability.
Result<void> become_firecracker(const Jail& jail) {
  const auto& id = jail.machine.id.str();
  const auto programs = jail.layout.runtime(jail.machine.runtime) + "/firecracker";
  const auto uid = std::to_string(jail.uid);

  TRY(make_tap(jail.uid));  // Firecracker opens it by name.
  TRY(mount_jail_tmpfs(jail.layout));
  std::string root = jail.layout.jails();
  for (const std::string& part : {std::string("firecracker"), id, std::string("root")}) {
    root += "/" + part;
    TRY(make_folder(root, 0755));
  }
  TRY(attach_grafts(jail, root));

  std::vector<std::string> command = {programs + "/jailer",
                                      "--id",
                                      id,
                                      "--exec-file",
                                      programs + "/firecracker",
                                      "--uid",
                                      uid,
                                      "--gid",
                                      uid,
                                      "--chroot-base-dir",
                                      jail.layout.jails(),
                                      "--",
                                      "--api-sock",
                                      "/" + socket_name(Door::control),
                                      "--level",
                                      "Warning"};

  // Only a build for musl carries a policy. The KVM lab names one for the others.
  if (const char* path = std::getenv("AIRLOCK_LAB_SECCOMP_FILTER")) {
    TRY_LET(filter, read_file(path));
    TRY(replace_file(root + "/seccomp.bpf", filter, 0444, Durability::survives_process));
    command.insert(command.end(), {"--seccomp-filter", "/seccomp.bpf"});
  }

  TRY(bound_capabilities({CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_MKNOD, CAP_SETGID,
                          CAP_SETUID, CAP_SYS_ADMIN, CAP_SYS_CHROOT}));
  return execute(command);
}

}  // namespace airlock::supervisor
