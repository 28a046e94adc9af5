#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "channel/call.h"

// Commands that the host runs in a guest for purposes of its own.
namespace airlock::channel {

// Gives its pid. It runs on if the stream is dropped.
Task<Result<uint32_t>> start_process(Stream& stream, pb::StartProcess process);

// Passes on what the process prints. It fails unless that exits with 0: "exit status 2".
using OutputSink = std::function<Task<void>(std::string_view)>;
Task<Result<void>> follow_process(Stream& stream, OutputSink sink);

// Repeats `check` until it succeeds. `start` may end well meanwhile, or go on, and is then no
// longer followed; if it fails, so does this.
Task<Result<void>> await_ready(Task<Result<void>> start, std::function<Task<Result<void>>()> check,
                               std::chrono::seconds limit);

}  // namespace airlock::channel
