#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "model/layout.h"
#include "supervisor/machine.h"

// What runs in a VMM's process, as root in new namespaces, before it becomes the VMM. A jail is a
// tmpfs that only its own mount namespace has, so it goes when the process does.
namespace airlock::supervisor {

// A mount that is attached nowhere yet, and where it goes in the jail.
struct Graft {
  Fd tree;
  std::string place;
};

struct Jail {
  Layout layout;
  Machine machine;
  DiskRate disk_rate;
  std::vector<Graft> grafts;
  uid_t uid = 0;  // And gid.
};

// Each returns only if it fails.
Result<void> become_qemu(const Jail& jail);
Result<void> become_firecracker(const Jail& jail);

// The service can change its own folders, so no link in them is followed.
Result<Fd> open_in_data_directory(const Layout& layout, const std::string& path, int flags);

// Steps that several take.
Result<void> mount_jail_tmpfs(const Layout& layout);
Result<void> attach_grafts(const Jail& jail, const std::string& root);
Result<void> bound_capabilities(const std::vector<int>& kept);

// Makes the current folder the root, read-only, and gives up root and every capability.
Result<void> leave_host_behind(uid_t uid);

Result<void> execute(std::vector<std::string>& command);

}  // namespace airlock::supervisor
