#pragma once

#include "base/fd.h"
#include "base/result.h"
#include "channel/guest.pb.h"

namespace airlock::guest {

// Makes a restored kernel differ from its clones. `random` is /dev/urandom.
Result<void> activate_kernel(const Fd& random, const pb::Activate& call);

}  // namespace airlock::guest
