#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock {

// How the `airlock` command reaches the server of a data directory (Layout::access()). This is the
// one place where keys are kept as they are, and only root and the airlock group can read it.
struct Access {
  std::string url;
  std::string domain;
  std::string api_key;  // Of the project named "default".
  std::string admin_key;
};

std::string serialize(const Access& access);
Result<Access> parse_access(std::string_view text);

}  // namespace airlock
