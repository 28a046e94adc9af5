#include "guest/files/entries.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/file.h"
#include "guest/files/metadata.h"
#include "guest/limits.h"

namespace airlock::guest {
namespace {

pb::Entry::Type type_of(mode_t mode) {
  if (S_ISREG(mode)) return pb::Entry::FILE;
  if (S_ISDIR(mode)) return pb::Entry::FOLDER;
  return S_ISLNK(mode) ? pb::Entry::SYMLINK : pb::Entry::OTHER;
}

std::string link_target(const std::string& path) {
  std::error_code error;
  const auto resolved = std::filesystem::canonical(path, error);
  return error ? std::filesystem::read_symlink(path, error) : resolved;
}

// A path that leads through a file is as missing as any other.
Failure fail_to_find(const std::string& path) {
  if (errno == ENOTDIR) errno = ENOENT;
  return fail_errno("{}", path);
}

int64_t to_unix_ms(const timespec& time) {
  constexpr time_t far = INT64_MAX / 1000 - 1;
  return std::clamp(time.tv_sec, -far, far) * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace

Result<pb::Entry> describe(const std::string& path, const Accounts& accounts) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return fail_to_find(path);
  pb::Entry entry;
  if (S_ISLNK(status.st_mode)) {
    entry.set_is_symlink(true);
    entry.set_symlink_target(link_target(path));
    if (struct stat target{}; stat(path.c_str(), &target) == 0) status = target;
  }
  entry.set_path(path);
  entry.set_type(type_of(status.st_mode));
  entry.set_size(status.st_size);
  entry.set_mode(status.st_mode & ALLPERMS);
  entry.set_owner(accounts.user_name(status.st_uid));
  entry.set_group(accounts.group_name(status.st_gid));
  entry.set_modified_unix_ms(to_unix_ms(status.st_mtim));
  *entry.mutable_metadata() = read_metadata(path);
  return entry;
}

Result<void> require_folder(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return fail_to_find(path);
  if (!S_ISDIR(status.st_mode)) return fail(Code::invalid_argument, "{} is not a directory", path);
  return ok();
}

Result<Listing> Listing::open(Target target, uint32_t depth) {
  TRY(require_folder(target.path));
  Listing listing(std::move(target.caller.accounts), depth);
  TRY(listing.enter(target.path));
  return listing;
}

Result<void> Listing::enter(const std::string& folder) {
  TRY_LET(names, list_folder(folder));
  levels_.push_back({folder, std::move(names)});
  return ok();
}

Result<pb::Entries> Listing::next_batch() {
  pb::Entries batch;
  for (size_t bytes = 0; bytes < batch_bytes && !finished();) {
    Level& level = levels_.back();
    if (level.next == level.names.size()) {
      levels_.pop_back();
      continue;
    }
    auto entry = describe(join_path(level.folder, level.names[level.next++]), accounts_);
    if (!entry && entry.error().code == Code::not_found) continue;  // Removed meanwhile.
    if (!entry) return Failure(entry.error());
    if (entry->type() == pb::Entry::FOLDER && !entry->is_symlink() && levels_.size() < depth_) {
      const auto entered = enter(entry->path());
      if (!entered && entered.error().code != Code::not_found) return Failure(entered.error());
    }
    bytes += entry->ByteSizeLong();
    *batch.add_entries() = std::move(*entry);
  }
  return batch;
}

}  // namespace airlock::guest
