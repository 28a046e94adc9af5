#pragma once

#include <string>
#include <string_view>

#include "model/sandbox.h"

namespace airlock {

// Fills in $NAME, ${NAME}, ${NAME:-word} and ${NAME:+word}, the last two also without the colon.
// \$ is a dollar sign. Nothing is run, and what a variable holds is not looked at again.
Result<std::string> expand_variables(std::string_view text, const Environment& variables);

}  // namespace airlock
