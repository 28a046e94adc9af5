#pragma once

#include "cli/client/commands.h"

namespace airlock::cli {

struct ReviewOptions {
  std::vector<std::string> paths;  // From the top of the workspace. None: all of it.
  bool summary = false;
  std::optional<std::string> fingerprint;  // Of the changes that `diff` showed.
};

Result<int> diff_workspace(const Layout& layout, const std::string& id,
                           const ReviewOptions& options, Format format);
Result<int> apply_workspace(const Layout& layout, const std::string& id,
                            const ReviewOptions& options);

}  // namespace airlock::cli
