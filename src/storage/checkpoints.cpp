#include "storage/checkpoints.h"

#include <future>

#include "base/file.h"

namespace airlock::storage {
namespace {

constexpr auto manifest_file = "/manifest.json";

std::string draft_of(const Layout& layout, const CheckpointId& id) {
  return layout.checkpoint(id) + ".new";
}

// Syncs that overlap share one commit of the filesystem's log.
Result<void> sync_together(const std::vector<std::string>& paths) {
  std::vector<std::future<Result<void>>> syncs;
  syncs.reserve(paths.size());
  for (const auto& path : paths) syncs.push_back(std::async(sync_path, path));
  for (auto& each : syncs) TRY(each.get());
  return ok();
}

}  // namespace

std::vector<std::string_view> files_of(const Manifest& manifest) {
  std::vector files = {supervisor::disk_file};
  if (manifest.contents == Contents::full) {
    files.insert(files.end(), {supervisor::state_file, supervisor::memory_file});
  }
  if (manifest.sandbox) files.push_back(names_file);
  return files;
}

Result<std::string> draft_checkpoint(const Layout& layout, const CheckpointId& id) {
  TRY(abandon_checkpoint(layout, id));
  // Each VMM has a uid of its own, and is shown only the one folder.
  TRY(make_folder(draft_of(layout, id), 0755));
  return draft_of(layout, id);
}

Result<void> commit_checkpoint(const Layout& layout, const CheckpointId& id,
                               const Manifest& manifest) {
  const auto draft = draft_of(layout, id);
  TRY(replace_file(draft + manifest_file, serialize(manifest), 0400, Durability::survives_process));
  std::vector paths = {draft + manifest_file};
  for (const auto name : files_of(manifest)) paths.push_back(fmt::format("{}/{}", draft, name));
  TRY(sync_together(paths));
  TRY(sync_path(draft));
  TRY(rename_path(draft, layout.checkpoint(id)));
  return sync_path(layout.checkpoints());
}

Result<void> abandon_checkpoint(const Layout& layout, const CheckpointId& id) {
  return remove_tree(draft_of(layout, id));
}

Result<Manifest> read_manifest(const Layout& layout, const CheckpointId& id) {
  const auto path = layout.checkpoint(id) + manifest_file;
  TRY_LET(text, read_file(path));
  auto manifest = parse_manifest(text);
  if (!manifest) return wrap(manifest.error(), "read {}", path);
  return manifest;
}

std::string checkpoint_disk(const Layout& layout, const CheckpointId& id) {
  return fmt::format("{}/{}", layout.checkpoint(id), supervisor::disk_file);
}

Result<std::vector<CheckpointId>> list_checkpoints(const Layout& layout) {
  return list_folder(layout.checkpoints()).map(&parse_ids<CheckpointId>);
}

Result<std::string> set_checkpoint_aside(const Layout& layout, const CheckpointId& id) {
  auto path = layout.set_aside() + "/" + id.str();
  TRY(rename_path(layout.checkpoint(id), path));
  TRY(sync_path(layout.set_aside()));
  return path;
}

Result<void> remove_unfinished_checkpoints(const Layout& layout) {
  TRY_LET(names, list_folder(layout.checkpoints()));
  for (const auto& name : names) {
    if (name.ends_with(".new") || name.ends_with(".old")) {
      TRY(remove_tree(layout.checkpoints() + "/" + name));
    }
  }
  return {};
}

}  // namespace airlock::storage
