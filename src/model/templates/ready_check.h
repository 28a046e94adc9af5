#pragma once

#include <string>
#include <string_view>

namespace airlock {

// The ready checks that E2B's SDKs write call ss, pgrep and curl, which an image may lack. This
// puts stand-ins in plain bash before the command, each just enough for those checks.
std::string with_stand_ins(std::string_view ready_command);

}  // namespace airlock
