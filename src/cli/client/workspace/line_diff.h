#pragma once

#include <string>
#include <string_view>

namespace airlock::cli {

// The hunks of a unified diff, with three lines of context, and with whatever could drive a
// terminal escaped. Texts that differ too much to be matched in good time get a longer diff.
std::string unified_hunks(std::string_view before, std::string_view after);

}  // namespace airlock::cli
