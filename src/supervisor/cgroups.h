#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "model/layout.h"
#include "model/machine.h"

namespace airlock::supervisor {

// One cgroup for each VMM, beneath one for the data directory. They lie outside the service's own,
// so a service manager that restarts it leaves the VMMs alone.
class Cgroups {
 public:
  // Nothing if the host has no cgroup v2 with the cpu, memory and pids controllers.
  static std::optional<Cgroups> open(const Layout& layout);
  static void remove_if_empty(const Layout& layout);

  Result<Fd> make(const VmId& vm, Shape shape) const;
  bool ran_out_of_memory(const VmId& vm) const;
  Result<void> remove(const VmId& vm) const;

 private:
  explicit Cgroups(std::string folder) : folder_(std::move(folder)) {}
  std::string folder_of(const VmId& vm) const { return folder_ + "/" + vm.str(); }

  std::string folder_;
};

}  // namespace airlock::supervisor
