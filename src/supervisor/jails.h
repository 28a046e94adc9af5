#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "model/layout.h"
#include "supervisor/cgroups.h"
#include "supervisor/machine.h"
#include "supervisor/spawn.h"

namespace airlock::supervisor {

// The jailed VMMs and gateways of a data directory. All that is known of one is a file that names
// its process, so those of an earlier supervisor are found in the same way as our own.
class Jails {
 public:
  explicit Jails(Layout layout) : layout_(std::move(layout)), cgroups_(Cgroups::open(layout_)) {}

  bool have_cgroups() const { return cgroups_.has_value(); }

  // The descriptors of each result are those of the operation with the same name in protocol.h.
  Result<std::vector<Fd>> launch(const Machine& machine, DiskRate rate);
  Result<std::vector<Fd>> find(const VmId& vm) const;
  Result<std::vector<Fd>> connect(const VmId& vm, Door door) const;
  Result<std::vector<Fd>> open_memory(const VmId& vm) const;
  Result<std::vector<Fd>> launch_gateway(const VmId& vm, const Fd& program);
  Result<std::vector<Fd>> find_gateway(const VmId& vm) const;
  Result<std::vector<Fd>> connect_gateway(const VmId& vm) const;

  struct Removal {
    Fd dying;            // If set, wait for this process and ask again.
    std::string ending;  // Otherwise, how it ended.
  };
  Result<Removal> remove(const VmId& vm);
  Result<Removal> remove_gateway(const VmId& vm);

 private:
  struct Process {
    Fd handle;  // A pidfd.
    Fd folder;  // In /proc.
  };

  std::string record_of(const std::string& name) const { return layout_.jails() + "/" + name; }
  Result<Process> locate(const std::string& name) const;

  using Start = std::function<Result<Fd>(const Fd& cgroup, const Recorder& record)>;
  Result<std::vector<Fd>> open_jail(const std::string& name, Allowance allowance,
                                    const Start& start);
  Result<std::vector<Fd>> find_jail(const std::string& name) const;
  Result<Removal> close_jail(const std::string& name);

  Layout layout_;
  std::optional<Cgroups> cgroups_;
};

// Every VM that has a jail, or had one that is not yet removed.
Result<std::vector<VmId>> list_jails(const Layout& layout);

}  // namespace airlock::supervisor
