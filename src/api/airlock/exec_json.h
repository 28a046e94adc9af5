#pragma once

#include <string>

#include "base/json.h"
#include "channel/guest.pb.h"

namespace airlock::api {

struct ExecOptions {
  pb::StartProcess start;
  std::string input;
  bool close_stdin = false;  // Once `input` has been written.
  bool stream = false;
};

Result<ExecOptions> parse_exec_options(const json::object& body);

// exitCode, signal, timedOut and outOfMemory
json::object exec_outcome(const pb::ProcessEnded& ended);

}  // namespace airlock::api
