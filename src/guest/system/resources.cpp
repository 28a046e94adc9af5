#include "guest/system/resources.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "guest/system/counters.h"

namespace airlock::guest {
namespace {

constexpr uint64_t reserved_memory = 48 * MiB;
constexpr rlimit open_files = {.rlim_cur = 65536, .rlim_max = 524288};

Result<void> set(const std::string& path, uint64_t value) {
  return write_existing(path, std::to_string(value));
}

Result<void> raise_limits() {
  if (setrlimit(RLIMIT_NOFILE, &open_files) != 0) return fail_errno("raise the limit on files");
  // Clients name a process by its pid, so a pid should not come round again soon.
  TRY(set("/proc/sys/kernel/pid_max", 4 * MiB));
  TRY(set("/proc/sys/fs/inotify/max_user_instances", 1024));
  return set("/proc/sys/fs/inotify/max_user_watches", 128 * 1024);
}

// Only the pages that are touched, and few of them: every one is in every checkpoint.
Result<void> lock_memory() {
  mallopt(M_ARENA_MAX, 1);
  // Buffers come from the heap and stay there, since fresh pages are slow in a VM.
  mallopt(M_MMAP_THRESHOLD, 1 * MiB);
  mallopt(M_TRIM_THRESHOLD, 4 * MiB);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 * MiB);  // Too small to be given a huge page.
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);

  if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0) return fail_errno("lock our memory");
  return ok();
}

Result<std::string> make_cgroups() {
  TRY_LET(meminfo, read_file("/proc/meminfo"));
  TRY_LET(threads_text, read_file("/proc/sys/kernel/threads-max"));
  const uint64_t available = find_counter(meminfo, "MemAvailable:").value_or(0) * KiB;
  const uint64_t reserved = std::min(reserved_memory, available / 4);
  const uint64_t threads = parse_integer<uint64_t>(trim(threads_text)).value_or(0);

  const std::string root = "/sys/fs/cgroup";
  const std::string ours = root + "/airlock";
  std::string workload = root + "/workload";
  constexpr std::string_view controllers = "+cpu +memory +pids";
  TRY(write_existing(root + "/cgroup.subtree_control", controllers));

  TRY(make_folder(ours, 0755));
  TRY(set(ours + "/cpu.weight", 1000));  // Ten times the workload's.
  TRY(set(ours + "/memory.min", reserved));
  TRY(set(ours + "/cgroup.procs", getpid()));

  TRY(make_folder(workload, 0755));
  TRY(set(workload + "/memory.max", available - reserved));
  TRY(set(workload + "/pids.max", threads / 2));
  TRY(write_existing(workload + "/cgroup.subtree_control", controllers));
  return workload;
}

}  // namespace

Result<std::string> divide_resources() {
  TRY(raise_limits());
  TRY(lock_memory());
  return make_cgroups();
}

}  // namespace airlock::guest
