#pragma once

#include "base/result.h"
#include "model/layout.h"

namespace airlock::cli {

// Prints what this host can do and how to mend what it cannot. Needs no root.
// Returns the exit code: non-zero only if sandboxes cannot run.
Result<int> doctor(const Layout& layout, bool json);

}  // namespace airlock::cli
