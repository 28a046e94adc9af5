#pragma once

#include <functional>

#include "base/fd.h"
#include "base/result.h"

namespace airlock::supervisor {

// Runs long work in a process that nobody has to reap. It is given one end of a pipe, and the
// caller the other.
Result<Fd> run_detached(const std::function<void(const Fd& output)>& work);

}  // namespace airlock::supervisor
