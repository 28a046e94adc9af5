#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/completion.h"

// What somebody probably meant by a word that is not known.
namespace airlock::cli {

size_t edit_distance(std::string_view a, std::string_view b);

// The command or long option of the grammar that `typed` is a slip for, or another tool's name for.
std::optional<std::string> meant_by(std::string_view typed, const Grammar& grammar);

}  // namespace airlock::cli
