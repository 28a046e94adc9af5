#pragma once

#include "base/result.h"
#include "model/layout.h"

// Removing what is Airlock's, and no more: for `airlock uninstall`, and after a failed restore.
namespace airlock::cli {

// It is there from the start of a restore to its end.
inline std::string restore_mark(const Layout& layout) { return layout.root + "/restoring"; }
Result<void> refuse_if_half_restored(const Layout& layout);

// Never goes into another filesystem. A folder that is a mount point is emptied, and stays.
Result<void> remove_on_one_filesystem(const std::string& path);

// "base-0123456789ab", or a draft of it.
bool is_cached_asset(std::string_view name);

// Ends the VMs, unmounts the pool and removes all that a server keeps. Hold the server's lock.
Result<void> remove_data(const Layout& layout);

// Removes what says that the folder is Airlock's.
Result<void> release_data_directory(const Layout& layout);

}  // namespace airlock::cli
