#pragma once

#include "cli/client/remote.h"

namespace airlock::cli {

enum class Input { pipe, terminal };

// Sends our stdin to a process, and then closes the process's. That the process has exited or has
// closed its stdin first is no failure.
Task<Result<void>> feed_stdin(Remote guest, int64_t pid, Input input);

}  // namespace airlock::cli
