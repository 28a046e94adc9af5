#pragma once

#include <optional>
#include <string_view>

namespace airlock::api {

// A file that was compiled into the program. cmake/embedded.cmake names them, and defines this.
std::optional<std::string_view> embedded_file(std::string_view name);

}  // namespace airlock::api
