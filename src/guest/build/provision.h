#pragma once

#include <string>

#include "base/result.h"

// Both work on the filesystem at `root`, need none of its programs, and can be repeated.
namespace airlock::guest {

// Adds what E2B's clients count on: root and `user`, /bin/bash and /bin/sh, and localhost.
Result<void> provision(const std::string& root, const std::string& static_bash);

// `name` is as after a Dockerfile's USER: a name or a number, perhaps with ":GROUP".
Result<void> add_account(const std::string& root, const std::string& name);

}  // namespace airlock::guest
