#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::supervisor {

// Some bits of one argument have this value.
struct ArgumentTest {
  unsigned argument;
  uint64_t bits;
  uint64_t value;
};

// A call that is allowed when all of its tests hold.
struct Narrowed {
  int call;
  std::vector<ArgumentTest> tests;
};

using Filter = std::vector<sock_filter>;

// `allowed` are names with spaces between. Any other call fails with ENOSYS, which makes libraries
// fall back: from clone3 to clone, and from io_uring to poll.
Result<Filter> compile_filter(std::string_view allowed, const std::vector<Narrowed>& narrowed);

Result<void> install_filter(Filter& filter);

}  // namespace airlock::supervisor
