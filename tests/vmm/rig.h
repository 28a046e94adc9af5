#pragma once

#include <memory>
#include <string>
#include <vector>

#include "node/instance.h"
#include "node/templates.h"
#include "support/testing.h"

// A data directory with a supervisor and the base template, on the backend that `airlock serve`
// would choose first. AIRLOCK_TEST_VMM is its --vmm, and AIRLOCK_TEST_SLOWDOWN its timeout_scale.
namespace airlock {

using Guest = std::shared_ptr<node::Instance>;

class Rig {
 public:
  // Runs the test, then destroys its VMs and checks that nothing is left of them.
  static void run(Task<void> (*test)(Rig&));

  const node::Host& host() const { return host_; }
  const node::BootedTemplate& base() const { return *base_; }

  // For the VMs that are started from now on.
  void limit_disks(DiskRate rate) { host_.disk_rate = rate; }

  // Launched, but not yet answering.
  Task<Result<Guest>> launch(std::optional<CheckpointId> origin, std::string disk);

  // These wait until the guest is activated.
  Task<Guest> restore(CheckpointId origin);
  Task<Guest> restore() { return restore(base().checkpoint); }
  Task<Guest> boot(std::string disk);
  Task<Guest> adopt(Guest from);

  Task<Result<CheckpointId>> checkpoint(Guest guest);

  pid_t pid_of(const Guest& guest) const;

 private:
  static Task<void> run_and_clean_up(Task<void> (*test)(Rig&));
  Task<Guest> activated(Guest guest);

  node::Host host_;
  std::optional<node::BootedTemplate> base_;
  std::vector<Guest> guests_;
};

// Starts a line in bash, as root, and gives the stream of its events.
Task<std::unique_ptr<channel::Stream>> start_line(Guest guest, std::string line);

// The rest of its standard output. It must exit with 0.
Task<Result<std::string>> output_of(channel::Stream& stream);
Task<std::string> sh(Guest guest, std::string line);

}  // namespace airlock

#define VMM_TEST(name)                                       \
  static ::airlock::Task<void> name##_body(::airlock::Rig&); \
  TEST(Vmm, name) { ::airlock::Rig::run(&name##_body); }     \
  static ::airlock::Task<void> name##_body(::airlock::Rig& rig)
