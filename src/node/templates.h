#pragma once

#include "model/machine.h"
#include "node/host.h"

namespace airlock::node {

// A template as this node has it: booted once, and checkpointed.
struct BootedTemplate {
  Template description;
  Backend backend = Backend::qemu_emulated;
  RuntimeId runtime;
  CheckpointId checkpoint;

  vmm::Machine new_machine() const {
    return {VmId::generate(), backend, runtime, description.shape, checkpoint};
  }
};

// Boots `base` and checkpoints it, unless that has been done for this very backend, runtime, image,
// certificate authority and CPU. Either way a clone is then restored, so success proves that the
// backend works today. Code::unsupported means that the backend could not boot a guest at all.
Task<Result<BootedTemplate>> boot_base_template(Host host, Backend backend, RuntimeId runtime,
                                                ImageId image);

}  // namespace airlock::node
