#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "model/layout.h"
#include "model/machine.h"

namespace airlock::supervisor {

struct Allowance {
  uint64_t memory = 0;
  uint64_t cpu_percent = 0;
  uint64_t threads = 0;
};

Allowance allowance_for_vmm(Shape shape);

// One cgroup for each jail, beneath one for the data directory. They lie outside the service's own,
// so a service manager that restarts it leaves the VMMs alone.
class Cgroups {
 public:
  // Nothing if the host has no cgroup v2 with the cpu, memory and pids controllers.
  static std::optional<Cgroups> open(const Layout& layout);
  static void remove_if_empty(const Layout& layout);

  Result<Fd> make(const std::string& name, Allowance allowance) const;
  bool ran_out_of_memory(const std::string& name) const;
  Result<void> remove(const std::string& name) const;

 private:
  explicit Cgroups(std::string folder) : folder_(std::move(folder)) {}
  std::string folder_of(const std::string& name) const { return folder_ + "/" + name; }

  std::string folder_;
};

}  // namespace airlock::supervisor
