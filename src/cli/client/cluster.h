#pragma once

#include "cli/client/commands.h"

// `airlock node` and `airlock project quota`. A node is named by its name or its id.
namespace airlock::cli {

Result<int> list_nodes(const Layout& layout, Format format);

struct DrainOptions {
  bool no_wait = false;
  bool undo = false;
};
Result<int> drain_node(const Layout& layout, const std::string& node, DrainOptions options);
Result<int> remove_node(const Layout& layout, const std::string& node);

// As typed. "none" lifts a limit, and one that is left out stays as it is.
struct QuotaOptions {
  std::optional<std::string> sandboxes, vcpus, memory, storage, creates_per_second;
};
Result<int> show_or_set_quota(const Layout& layout, const std::string& project,
                              const QuotaOptions& options, Format format);

}  // namespace airlock::cli
