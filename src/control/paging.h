#pragma once

#include "database/sandboxes.h"

namespace airlock::control {

// Checks the limit, and gives the place that the token stands for. An empty one is the start.
Result<std::optional<database::Position>> parse_page(size_t limit, std::string_view token);

std::string page_token(const database::Position& last);

// Cuts what was found to `limit`, and gives the next page's token, or "" if nothing was cut. So a
// listing asks for one more than it shows.
template <class Item>
std::string cut_to_page(std::vector<Item>& found, size_t limit, WallTime Item::* listed_by) {
  if (found.size() <= limit) return "";
  found.erase(found.begin() + static_cast<ptrdiff_t>(limit), found.end());
  return page_token({found.back().*listed_by, found.back().id.str()});
}

}  // namespace airlock::control
