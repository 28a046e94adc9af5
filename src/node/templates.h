#pragma once

#include "model/templates/template.h"
#include "node/host.h"

namespace airlock::node {

// A template as this node has it: booted once, and checkpointed.
struct BootedTemplate {
  Template description;
  Backend backend = Backend::qemu_emulated;
  RuntimeId runtime;
  ImageId image;
  CheckpointId checkpoint;

  vmm::Machine new_machine() const {
    return {VmId::generate(), backend, runtime, description.shape, checkpoint};
  }
};

// It differs with the backend, the runtime, the shape, the image, the certificate authority and
// the CPU.
CheckpointId checkpoint_of(const Host& host, Backend backend, const RuntimeId& runtime,
                           const Shape& shape, const ImageId& image);

// Boots a built-in template whose image is installed and checkpoints it, unless that has been done.
// Either way a clone is then restored, so success proves that the backend works today.
// Code::unsupported means that the backend could not boot a guest at all.
Task<Result<BootedTemplate>> boot_template(Host host, Template description, Backend backend,
                                           RuntimeId runtime, ImageId image);

}  // namespace airlock::node
