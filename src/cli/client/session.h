#pragma once

#include "cli/client/console.h"
#include "cli/client/sandbox.h"

namespace airlock::cli {

// The request for a command, checked before any sandbox is made for it.
Result<json::object> exec_request(const CommandOptions& options);

// Runs it with our stdin, stdout, stderr, terminal and signals, and gives its exit code.
Task<Result<int>> run_attached(RemoteSandbox sandbox, json::object request, Signals& signals);

}  // namespace airlock::cli
