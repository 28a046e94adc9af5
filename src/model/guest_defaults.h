#pragma once

#include <string_view>

// What host and guest must agree on, though it is never sent.
namespace airlock {

inline constexpr std::string_view default_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

}  // namespace airlock
