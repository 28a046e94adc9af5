#pragma once

#include <sys/resource.h>

#include <functional>

#include "base/fd.h"
#include "base/result.h"

// What starting any jailed process takes.
namespace airlock::supervisor {

// Called with the pid before the process does anything, so that none ever runs unrecorded.
using Recorder = std::function<Result<void>(pid_t)>;

struct Spawn {
  enum class Network { own, hosts };
  Network network;
  const Fd& cgroup;  // May be empty.
  rlim_t largest_file;
  rlim_t open_files;
  rlim_t threads;
  Recorder record;

  // Each is given the uid that the process is to have.
  std::function<Result<void>(uid_t)> prepare;  // Runs here, before the process goes on.
  std::function<Result<void>(uid_t)> become;   // Runs in it as root, and returns only if it fails.
};

// Starts it in new namespaces, and returns once it has exec'd. Gives its console.
Result<Fd> spawn_jailed(const Spawn& spawn);

}  // namespace airlock::supervisor
