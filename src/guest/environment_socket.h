#pragma once

#include <functional>
#include <string>

#include "base/task.h"
#include "guest/caller.h"

namespace airlock::guest {

// What a template's checkpoint has running began before its sandbox did, and so lacks the
// sandbox's variables. Whoever connects to this abstract socket is sent them as they are now, in
// the form of /proc/PID/environ.
Task<void> serve_environment(std::string name, std::function<Identity()> identity);

}  // namespace airlock::guest
