#pragma once

#include <string>
#include <vector>

#include "model/layout.h"
#include "storage/records.h"

// Checkpoints in the pool. One is written as a draft, and takes its name only when it is whole and
// synced; after that it never changes. All of these block.
namespace airlock::storage {

// The gateway's table of names. A built-in template has none.
inline constexpr std::string_view names_file = "names";

// The files that such a checkpoint has, besides its manifest.
std::vector<std::string_view> files_of(const Manifest& manifest);

// Gives an empty folder to write it into.
Result<std::string> draft_checkpoint(const Layout& layout, const CheckpointId& id);
Result<void> commit_checkpoint(const Layout& layout, const CheckpointId& id,
                               const Manifest& manifest);
Result<void> abandon_checkpoint(const Layout& layout, const CheckpointId& id);

Result<Manifest> read_manifest(const Layout& layout, const CheckpointId& id);
std::string checkpoint_disk(const Layout& layout, const CheckpointId& id);

Result<std::vector<CheckpointId>> list_checkpoints(const Layout& layout);

// Moves it where nothing removes it, and gives its new path.
Result<std::string> set_checkpoint_aside(const Layout& layout, const CheckpointId& id);

// Removes what a crash left half written or half removed. None may be under way.
Result<void> remove_unfinished_checkpoints(const Layout& layout);

}  // namespace airlock::storage
