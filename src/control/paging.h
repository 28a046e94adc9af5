#pragma once

#include "database/sandboxes.h"

namespace airlock::control {

// Checks the limit, and gives the place that the token stands for. An empty one is the start.
Result<std::optional<database::Position>> parse_page(size_t limit, std::string_view token);

std::string page_token(const database::Position& last);

}  // namespace airlock::control
