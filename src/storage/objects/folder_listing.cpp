#include "storage/objects/folder_listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "storage/objects/keys.h"

namespace airlock::storage {
namespace {

// The longest that another process's writes can be missing from a listing's later pages.
constexpr Duration memory_span = 10min;

// "a/b/" for "a/b/c", and "" for "a".
std::string folder_of(const std::string& key) { return key.substr(0, key.rfind('/') + 1); }

WallTime written_at(const struct stat& status) {
  return from_unix_ms(status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000);
}

}  // namespace

Result<ObjectPage> FolderListing::page(const std::string& prefix, const std::string& after) {
  const std::string top = folder_of(prefix);
  const auto forget = [&](bool all_of_this_listing) {
    std::erase_if(remembered_, [&](const auto& one) {
      return one.second.until < steady_now() || (all_of_this_listing && one.first.starts_with(top));
    });
  };
  forget(after.empty());
  ObjectPage page;
  TRY(walk(top, prefix, after, page));
  forget(!page.more);
  return page;
}

void FolderListing::note_new(const std::string& key) {
  for (auto& [folder, remembered] : remembered_) {
    if (!key.starts_with(folder)) continue;
    const size_t slash = key.find('/', folder.size());
    remembered.entries->insert(slash == std::string::npos ? key : key.substr(0, slash + 1));
  }
}

Result<std::shared_ptr<FolderListing::Entries>> FolderListing::entries_of(
    const std::string& folder) {
  if (const auto known = remembered_.find(folder); known != remembered_.end()) {
    return known->second.entries;
  }
  const std::string path = root_ + "/" + folder;
  auto entries = std::make_shared<Entries>();
  std::error_code error;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    const std::string name = at->path().filename();
    std::error_code vanished;
    if (!is_key_segment(name) || at->is_symlink(vanished)) continue;
    entries->insert(folder + name + (at->is_directory(vanished) ? "/" : ""));
  }
  if (error && error.value() != ENOENT && error.value() != ENOTDIR) {
    return wrap(error_from_errno(error.value()), "list {}", path);
  }
  if (entries->size() > keys_per_page) remembered_[folder] = {entries, deadline_in(memory_span)};
  return entries;
}

Result<void> FolderListing::walk(const std::string& folder, const std::string& prefix,
                                 const std::string& after, ObjectPage& page) {
  TRY_LET(entries, entries_of(folder));
  // The entry that holds `after`, if it is beneath this folder, sorts before `after` itself.
  const std::string resume =
      after.starts_with(folder) ? after.substr(0, after.find('/', folder.size())) : after;
  for (auto at = entries->lower_bound(std::max(prefix, resume));
       at != entries->end() && at->starts_with(prefix) && !page.more; ++at) {
    const std::string& key = *at;
    if (key.ends_with('/')) {
      if (key > after || after.starts_with(key)) TRY(walk(key, prefix, after, page));
      continue;
    }
    if (key <= after) continue;
    const std::string path = root_ + "/" + key;
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0 && errno != ENOENT) return fail_errno("examine {}", path);
    if (!S_ISREG(status.st_mode)) continue;
    page.more = page.objects.size() == keys_per_page;
    if (page.more) break;
    page.objects.push_back({key, static_cast<uint64_t>(status.st_size), written_at(status)});
  }
  return ok();
}

}  // namespace airlock::storage
