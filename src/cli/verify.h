#pragma once

#include "cli/serve.h"

namespace airlock::cli {

// Becomes the containment suite in verify/, so it returns only if it cannot.
Result<void> verify(const Layout& layout, const ServeOptions& options, bool json);

}  // namespace airlock::cli
