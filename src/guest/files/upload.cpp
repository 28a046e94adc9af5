#include "guest/files/upload.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/random.h"
#include "base/units.h"
#include "guest/files/entries.h"
#include "guest/files/folders.h"

namespace airlock::guest {
namespace {

constexpr mode_t new_file_mode = 0644;
constexpr int max_links = 40;  // As in the kernel.

// Where the path leads, even if nothing is there yet.
Result<std::string> follow_links(std::string path) {
  for (int links = 0; links < max_links; ++links) {
    std::error_code not_a_link;
    const std::string target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = target.starts_with('/') ? target : join_path(parent_of(path), target);
  }
  return Failure(error_from_errno(ELOOP));
}

// Tells whoever watches the folder of a write, which a link or a rename does not.
void announce_write(int file) {
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}}};
  futimens(file, times.data());
}

Result<void> check(int outcome) {
  if (outcome != 0) return Failure(error_from_errno(errno));
  return ok();
}

}  // namespace

Result<Upload> Upload::begin(Target target, const Metadata& metadata) {
  Upload upload(std::move(target), metadata);
  if (auto opened = upload.open(); !opened) return wrap(opened.error(), "write {}", upload.path());
  return upload;
}

Result<void> Upload::open() {
  struct stat old{};
  if (stat(path().c_str(), &old) != 0) {
    if (errno != ENOENT) return Failure(error_from_errno(errno));
  } else if (S_ISDIR(old.st_mode)) {
    return fail(Code::invalid_argument, "it is a directory");
  } else if (!S_ISREG(old.st_mode)) {
    return open_directly(path(), 0);
  }
  TRY_LET(destination, follow_links(path()));
  destination_ = std::move(destination);
  const std::string folder = nearest_existing(parent_of(destination_));
  file_ = Fd(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, new_file_mode));
  // A folder that takes no new file, such as one of /proc/sys, may still hold one that can be
  // written.
  if (!file_ && errno != EOPNOTSUPP && errno != EACCES && errno != EPERM && errno != EROFS) {
    return Failure(error_from_errno(errno));
  }
  is_draft_ = static_cast<bool>(file_);
  if (is_draft_) return write_metadata(fd(), metadata_);
  TRY(make_folders(parent_of(destination_), target_.caller.user));
  return open_directly(destination_, O_CREAT | O_TRUNC);
}

Result<void> Upload::open_directly(const std::string& path, int flags) {
  flags |= O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  file_ = Fd(::open(path.c_str(), flags, new_file_mode));
  if (file_) return ok();
  if (errno == ENXIO) return fail(Code::invalid_argument, "nothing is reading from it");
  return Failure(error_from_errno(errno));
}

Result<pb::Entry> Upload::commit() {
  const auto stored = is_draft_ ? publish() : settle_in_place(fd());
  file_ = Fd();  // A program cannot be run while it is open for writing.
  if (!stored) return wrap(stored.error(), "write {}", path());
  return describe(path(), target_.caller.accounts);
}

Result<void> Upload::publish() {
  const User& owner = target_.caller.user;
  const std::string folder = parent_of(destination_);
  TRY(check(fchown(fd(), owner.uid, owner.gid)));
  TRY(make_folders(folder, owner));

  auto linked = link_draft(destination_);
  const bool is_new = linked.has_value();
  if (!is_new) {
    if (linked.error().code != Code::already_exists) return linked;
    const Fd old(::open(destination_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (old) return copy_over(old);
    if (errno != ETXTBSY) return Failure(error_from_errno(errno));
    TRY(replace());
  }
  // Watchers get the events of an ordinary write. Somebody may have removed the file already.
  if (const auto named = open_file(destination_, O_WRONLY | O_NOFOLLOW | O_NONBLOCK)) {
    if (is_new) fchmod(named->get(), new_file_mode);
    announce_write(named->get());
  }
  if (is_new) TRY(check(fsync(fd())));
  return sync_folder(folder);
}

Result<void> Upload::link_draft(const std::string& path) const {
  return check(linkat(fd(), "", AT_FDCWD, path.c_str(), AT_EMPTY_PATH));
}

// For a program that is running, which cannot be written in place.
Result<void> Upload::replace() const {
  struct stat old{};
  TRY(check(lstat(destination_.c_str(), &old)));
  // A set-user-id bit must not come to stand for another user.
  const User& owner = target_.caller.user;
  const bool same_owner = old.st_uid == owner.uid && old.st_gid == owner.gid;
  copy_other_attributes(destination_, fd());
  TRY(check(fchmod(fd(), old.st_mode & (same_owner ? ALLPERMS : ACCESSPERMS))));
  TRY(check(fsync(fd())));

  const std::string name =
      join_path(parent_of(destination_), std::string(draft_prefix) + random_name(12));
  TRY(link_draft(name));
  OnExit discard([&] { unlink(name.c_str()); });
  TRY(check(rename(name.c_str(), destination_.c_str())));
  discard.dismiss();
  return ok();
}

// The file stays the same one, so that whoever has it open, watches it or has linked it sees the
// new bytes.
Result<void> Upload::copy_over(const Fd& file) const {
  TRY_LET(size, file_size(fd()));
  // A full disk is met here, before the old bytes are touched.
  const auto length = static_cast<off_t>(size);
  if (size > 0 && fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, length) != 0 && errno == ENOSPC) {
    return Failure(error_from_errno(errno));
  }
  for (off_t offset = 0;;) {
    const ssize_t copied = sendfile(file.get(), fd(), &offset, GiB);
    if (copied < 0) return Failure(error_from_errno(errno));
    if (copied == 0) break;
  }
  TRY(check(ftruncate(file.get(), length)));
  return settle_in_place(file.get());
}

Result<void> Upload::settle_in_place(int file) const {
  struct stat status{};
  TRY(check(fstat(file, &status)));
  if (S_ISREG(status.st_mode)) {
    // The kernel's own files have no size, and are not to be given away. Some filesystems have no
    // owners at all.
    const User& owner = target_.caller.user;
    const bool same_owner = status.st_uid == owner.uid && status.st_gid == owner.gid;
    if (!same_owner && (is_draft_ || status.st_blocks > 0)) {
      std::ignore = fchown(file, owner.uid, owner.gid);
    }
    TRY(write_metadata(file, metadata_));
  }
  if (fsync(file) != 0 && errno != EINVAL) return Failure(error_from_errno(errno));
  return ok();
}

}  // namespace airlock::guest
