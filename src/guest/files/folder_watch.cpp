#include "guest/files/folder_watch.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/file.h"
#include "base/text.h"
#include "guest/files/entries.h"
#include "guest/files/upload.h"
#include "guest/limits.h"

namespace airlock::guest {
namespace {

using Events = pb::FileEvents;

constexpr uint32_t wanted = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM |
                            IN_MOVED_TO | IN_EXCL_UNLINK | IN_ONLYDIR;
constexpr size_t max_draft_moves = 64;

// inotify sees only the changes to these that are made from here.
bool is_network_mount(const std::string& path) {
  constexpr std::array<uint32_t, 7> kinds = {NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                             SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                                             V9FS_MAGIC};
  struct statfs status{};
  return statfs(path.c_str(), &status) == 0 &&
         std::ranges::count(kinds, static_cast<uint32_t>(status.f_type)) > 0;
}

Events::Type type_of(uint32_t mask) {
  if (mask & (IN_CREATE | IN_MOVED_TO)) return Events::CREATE;
  if (mask & IN_MODIFY) return Events::WRITE;
  if (mask & (IN_DELETE | IN_DELETE_SELF)) return Events::REMOVE;
  if (mask & (IN_MOVED_FROM | IN_MOVE_SELF)) return Events::RENAME;
  return mask & IN_ATTRIB ? Events::CHMOD : Events::UNKNOWN;
}

}  // namespace

FolderWatch::FolderWatch(Fd inotify, Target target, const pb::Watch& call)
    : inotify_(std::move(inotify)),
      target_(std::move(target)),
      recursive_(call.recursive()),
      include_entry_(call.include_entry()) {}

Result<FolderWatch> FolderWatch::arm(const pb::Identity& identity, const pb::Watch& call) {
  TRY_LET(target, Target::find(identity, call.path()));
  TRY(require_folder(target.path));
  if (!call.allow_network_mounts() && is_network_mount(target.path)) {
    return fail(Code::invalid_argument, "{} is on a network mount, where changes may go unseen",
                target.path);
  }
  Fd inotify(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify) return fail_errno("watch {}", target.path);
  FolderWatch watch(std::move(inotify), std::move(target), call);
  TRY(watch.add_tree("", Contents::known));
  return watch;
}

Result<Events> FolderWatch::next_batch() {
  Events batch;
  for (size_t bytes = 0; bytes < batch_bytes;) {
    if (changes_.empty()) {
      if (failure_) break;
      const auto more = read_changes();
      if (!more) failure_ = more.error();
      if (more && !*more) break;
      continue;
    }
    Events::Event& event = *batch.add_events();
    event.set_name(std::move(changes_.front().name));
    event.set_type(changes_.front().type);
    changes_.pop_front();
    if (include_entry_ && event.type() != Events::REMOVE && event.type() != Events::RENAME) {
      const auto path = event.name() == "." ? target_.path : join_path(target_.path, event.name());
      auto entry = describe(path, target_.caller.accounts);
      if (entry) *event.mutable_entry() = std::move(*entry);
    }
    bytes += event.ByteSizeLong();
  }
  if (failure_ && batch.events().empty()) return Failure(*failure_);
  return batch;
}

// False if the kernel had none.
Result<bool> FolderWatch::read_changes() {
  std::array<char, 16 * KiB> buffer;
  const ssize_t got = read(fd(), buffer.data(), buffer.size());
  if (got < 0 && errno == EAGAIN) return false;
  if (got < 0) return fail_errno("watch {}", target_.path);
  for (const char* at = buffer.data(); at < buffer.data() + got;) {
    inotify_event event{};
    std::memcpy(&event, at, sizeof event);
    at += sizeof event;
    TRY(translate(event.wd, event.mask, event.cookie, std::string(at, strnlen(at, event.len))));
    at += event.len;
  }
  return true;
}

Result<void> FolderWatch::translate(int watch, uint32_t mask, uint32_t cookie,
                                    const std::string& leaf) {
  if (mask & IN_Q_OVERFLOW) return overflow();
  if (mask & IN_IGNORED) folders_.erase(watch);
  const auto folder = folders_.find(watch);
  const Events::Type type = type_of(mask);
  if (folder == folders_.end() || type == Events::UNKNOWN) return ok();
  // What happens to a folder beneath the top is also told by its parent.
  if (leaf.empty()) return folder->second.empty() ? note(".", type) : ok();
  if (is_of_draft(mask, cookie, folder->second, leaf)) return ok();

  const std::string name = join_path(folder->second, leaf);
  TRY(note(name, type));
  if (!recursive_ || !(mask & IN_ISDIR)) return ok();
  if (mask & IN_MOVED_FROM) drop_tree(name);
  if (mask & IN_MOVED_TO) return add_tree(name, Contents::known);
  return mask & IN_CREATE ? add_tree(name, Contents::new_to_us) : ok();
}

// An upload is to look like a plain write, whatever it does on the way.
bool FolderWatch::is_of_draft(uint32_t mask, uint32_t cookie, const std::string& folder,
                              const std::string& leaf) {
  if (leaf.starts_with(draft_prefix)) {
    if (mask & IN_MOVED_FROM) draft_moves_.push_back(cookie);
    if (draft_moves_.size() > max_draft_moves) draft_moves_.pop_front();
    return true;
  }
  if (mask & IN_MOVED_TO) return std::erase(draft_moves_, cookie) > 0;
  // The kernel calls a file with no name by its inode: "#1234".
  return (mask & (IN_ATTRIB | IN_MODIFY)) && leaf.starts_with('#') &&
         parse_integer<uint64_t>(leaf.substr(1)) &&
         !exists(join_path(target_.path, join_path(folder, leaf)));
}

// A new folder may have been filled before its watch was armed, so what it holds is reported too.
Result<void> FolderWatch::add_tree(const std::string& top, Contents contents) {
  for (std::vector<std::string> waiting = {top}; !waiting.empty();) {
    const std::string folder = std::move(waiting.back());
    waiting.pop_back();
    const std::string path = join_path(target_.path, folder);
    const uint32_t extra = folder.empty() ? IN_DELETE_SELF | IN_MOVE_SELF : IN_DONT_FOLLOW;
    const int watch = inotify_add_watch(fd(), path.c_str(), wanted | extra | IN_MASK_ADD);
    if (watch < 0 && !folder.empty() && (errno == ENOENT || errno == ENOTDIR)) continue;
    if (watch < 0 && errno == ENOSPC) {
      return fail(Code::exhausted, "watch {}: too many directories are being watched", path);
    }
    if (watch < 0) return fail_errno("watch {}", path);
    folders_[watch] = folder;
    if (!recursive_) break;

    const auto leaves = list_folder(path);
    if (!leaves) continue;  // Removed meanwhile.
    for (const auto& leaf : *leaves) {
      struct stat status{};
      if (leaf.starts_with(draft_prefix) || lstat(join_path(path, leaf).c_str(), &status) != 0) {
        continue;
      }
      const std::string name = join_path(folder, leaf);
      if (S_ISDIR(status.st_mode)) waiting.push_back(name);
      if (contents == Contents::known) continue;
      TRY(note(name, Events::CREATE));
      if (S_ISREG(status.st_mode) && status.st_size > 0) TRY(note(name, Events::WRITE));
    }
  }
  return ok();
}

void FolderWatch::drop_tree(const std::string& top) {
  const std::string beneath = top + "/";
  std::erase_if(folders_, [&](const auto& watched) {
    const auto& [watch, folder] = watched;
    if (folder != top && !folder.starts_with(beneath)) return false;
    inotify_rm_watch(fd(), watch);
    return true;
  });
}

Result<void> FolderWatch::note(std::string name, Events::Type type) {
  if (changes_.size() >= max_unread_events) return overflow();
  changes_.push_back({std::move(name), type});
  return ok();
}

Failure FolderWatch::overflow() const {
  return fail(Code::exhausted, "events were lost: {} changed faster than they were read",
              target_.path);
}

}  // namespace airlock::guest
