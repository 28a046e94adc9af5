#pragma once

#include "base/result.h"
#include "model/layout.h"

namespace airlock::cli {

struct UninstallOptions {
  bool yes = false;
  bool dry_run = false;
};

// Lists all that Airlock has put on this host, asks, and removes it.
Result<void> uninstall(const Layout& layout, UninstallOptions options);

}  // namespace airlock::cli
