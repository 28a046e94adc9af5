#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace airlock::guest {

struct ChildPlan {
  std::vector<std::string> programs;  // Tried in turn.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string folder;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::array<int, 3> standard_fds{};  // Each above 2.
  bool on_terminal = false;
  int cgroup = -1;
};

struct Child {
  pid_t pid = 0;
  Fd pidfd;
};

// Starts a program in a session of its own, with default signals and no other descriptor of ours.
// It copies no address space, and blocks until the program is running.
Result<Child> start_child(ChildPlan plan);

// Signals the process group that the child leads, or led.
void signal_group(pid_t pid, int pidfd, int signal);

}  // namespace airlock::guest
