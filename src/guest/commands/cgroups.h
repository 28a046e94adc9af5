#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace airlock::guest {

// Gives each command a cgroup to itself, so that it has a fair share of the CPU beside a thousand
// busy processes, and the kernel counts its own kills for memory. Making and removing a cgroup is
// slow, so one that has emptied is used again. Any thread may call this.
class CommandCgroups {
 public:
  class Cgroup {
   public:
    int fd() const { return folder_.get(); }

    // Whether the kernel has killed a process in it for memory since it was taken.
    bool ran_out_of_memory() const;

   private:
    friend CommandCgroups;
    bool claim();

    Fd folder_;
    Fd events_;
    Fd memory_events_;
    uint64_t earlier_kills_ = 0;
  };

  struct GiveBack {
    CommandCgroups* pool;
    void operator()(Cgroup* cgroup) const;
  };
  using Lease = std::unique_ptr<Cgroup, GiveBack>;

  explicit CommandCgroups(std::string parent) : parent_(std::move(parent)) {}

  // Blocks. This must outlive the lease.
  Result<Lease> take();

 private:
  std::string parent_;
  std::mutex mutex_;
  std::deque<std::unique_ptr<Cgroup>> idle_;  // Some still hold a command's background children.
  uint64_t made_ = 0;
};

}  // namespace airlock::guest
