#include "cli/client/workspace/apply.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/client/workspace/local.h"

namespace airlock::cli {
namespace {

using Kind = Version::Kind;

Failure changed_meanwhile() { return fail(Code::conflict, "it has changed here too"); }

// The last look, since the user may have gone on working while the changes came.
Result<void> check_unchanged(const LocalFolder& folder, const Change& change) {
  TRY_LET(now, version_in(folder, name_in(change.path)));
  return now == change.before ? ok() : changed_meanwhile();
}

// Those that the guest no longer has, for as long as they are empty.
void remove_emptied_folders(const Changes& changes, const LocalFolder& top, std::string path) {
  while (path.find('/') != std::string::npos) {
    path.erase(path.rfind('/'));
    if (changes.folders.contains(path)) return;
    const auto parent = folder_holding(top, path);
    if (!parent || !*parent) return;
    if (unlinkat((*parent)->fd(), name_in(path).c_str(), AT_REMOVEDIR) != 0) return;
  }
}

Result<void> remove_file(const Changes& changes, const LocalFolder& top, const Change& change) {
  TRY_LET(folder, folder_holding(top, change.path));
  if (!folder) return changed_meanwhile();
  TRY(check_unchanged(*folder, change));
  if (unlinkat(folder->fd(), name_in(change.path).c_str(), 0) != 0) return fail_errno("remove it");
  remove_emptied_folders(changes, top, change.path);
  return ok();
}

// Of an existing file's mode the guest decides only whether it can be run.
Result<void> keep_mode_and_owner(const struct stat& old, const Fd& file, Kind kind) {
  mode_t mode = old.st_mode & 0777;
  if (kind == Kind::file) mode &= 0666;
  if (kind == Kind::program && (mode & S_IXUSR) == 0) mode |= S_IXUSR | (mode & 044) >> 2;
  std::ignore = fchown(file.get(), old.st_uid, old.st_gid);  // Only root can give a file away.
  return fchmod(file.get(), mode) == 0 ? ok() : fail_errno("set its mode");
}

Result<void> write_file(const Changes& changes, const LocalFolder& top, const Change& change) {
  TRY_LET(folder, folder_holding(top, change.path, Missing::made));
  const std::string name = name_in(change.path);
  const Version& version = *change.after;
  if (version.kind == Kind::link) {
    TRY(check_unchanged(*folder, change));
    TRY(folder->make_link(name, version.digest));
    give_to_owner(*folder, name);
    return ok();
  }
  struct stat old{};
  const bool replaces =
      fstatat(folder->fd(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
  const mode_t mode = version.kind == Kind::program ? 0777 : 0666;
  TRY_LET(draft, folder->draft(change.is_private ? mode & 0700 : mode));
  if (replaces) TRY(keep_mode_and_owner(old, draft.file(), version.kind));
  for (uint64_t at = 0; at < version.size; at += MiB) {
    TRY_LET(piece, changes.read(change, at, MiB));
    TRY(write_all(draft.file().get(), piece));
  }
  TRY(check_unchanged(*folder, change));
  TRY(draft.publish(name));
  if (!replaces) give_to_owner(*folder, name);
  return ok();
}

}  // namespace

Applied apply_changes(const Changes& changes, const LocalFolder& top, Record& record) {
  Applied applied;
  // Removals come first, so that a folder can take a file's place, and a file a folder's.
  for (const bool writes : {false, true}) {
    for (const Change& change : changes.list) {
      if (change.after.has_value() != writes) continue;
      Result<void> made = ok();
      if (change.state == Change::State::conflict) made = changed_meanwhile();
      if (change.state == Change::State::ready)
        made = (writes ? write_file : remove_file)(changes, top, change);
      if (!made) {
        applied.left.push_back({change.path, made.error().message});
        continue;
      }
      if (change.state == Change::State::ready) applied.done.push_back(&change);
      record.files.erase(change.path);
      if (writes) record.files.emplace(change.path, *change.after);
    }
  }
  return applied;
}

}  // namespace airlock::cli
