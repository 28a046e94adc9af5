#include "cli/client/local_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

Result<void> check_name(const std::string& name) {
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return fail(Code::protocol, "\"{}\" is not a file's name", printable(name, 200));
  }
  return ok();
}

std::string draft_name() { return ".airlock-" + random_name(12); }

}  // namespace

LocalFolder::Draft::Draft(const LocalFolder& folder, std::string name, Fd file)
    : folder_(folder), name_(std::move(name)), file_(std::move(file)) {}

LocalFolder::Draft::Draft(Draft&& other) noexcept
    : Draft(other.folder_, std::exchange(other.name_, {}), std::move(other.file_)) {}

LocalFolder::Draft::~Draft() {
  if (!name_.empty()) unlinkat(folder_.folder_.get(), name_.c_str(), 0);
}

Result<void> LocalFolder::Draft::publish(const std::string& name) {
  TRY(check_name(name));
  const int folder = folder_.folder_.get();
  struct stat old{};
  if (fstatat(folder, name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(old.st_mode) &&
      !S_ISLNK(old.st_mode)) {
    return fail(Code::conflict, "{} is in the way, and is not a file", folder_.path_of(name));
  }
  // Some filesystems tell of a failed write only when the file is closed.
  if ((file_ && close(file_.release()) != 0) ||
      renameat(folder, name_.c_str(), folder, name.c_str()) != 0) {
    const Error cause = error_from_errno(errno);
    return wrap(cause, "write {}", folder_.path_of(name));
  }
  name_.clear();
  return ok();
}

Result<LocalFolder> LocalFolder::open(const std::string& path) {
  TRY_LET(folder, open_file(path, O_PATH | O_DIRECTORY));
  return LocalFolder(std::move(folder), printable(path));
}

Result<LocalFolder> LocalFolder::again() const {
  Fd copy(fcntl(folder_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_errno("open {}", path_);
  return LocalFolder(std::move(copy), path_);
}

Result<std::optional<LocalFolder>> LocalFolder::find(const std::string& name) const {
  TRY(check_name(name));
  const std::string path = path_of(name);
  Fd inner(openat(folder_.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!inner && (errno == ENOTDIR || errno == ENOENT)) return std::nullopt;
  if (!inner) return fail_errno("open {}", path);
  return LocalFolder(std::move(inner), path);
}

Result<LocalFolder> LocalFolder::enter(const std::string& name, mode_t mode) const {
  TRY(check_name(name));
  const std::string path = path_of(name);
  if (mkdirat(folder_.get(), name.c_str(), mode) != 0 && errno != EEXIST) {
    return fail_errno("make {}", path);
  }
  TRY_LET(inner, find(name));
  if (inner) return std::move(*inner);
  return fail(Code::conflict, "{} is in the way: it is a file or a link, not a folder", path);
}

Result<LocalFolder::Draft> LocalFolder::draft(mode_t mode) const {
  std::string name = draft_name();
  Fd file(openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return fail_errno("make a file in {}", path_);
  return Draft(*this, std::move(name), std::move(file));
}

Result<void> LocalFolder::make_link(const std::string& name, const std::string& target) const {
  const std::string path = path_of(name);
  std::string unpublished = draft_name();
  if (symlinkat(target.c_str(), folder_.get(), unpublished.c_str()) != 0) {
    return fail_errno("make the link {}", path);
  }
  return Draft(*this, std::move(unpublished), Fd()).publish(name);
}

std::string LocalFolder::path_of(const std::string& name) const {
  return path_ + (path_.ends_with('/') ? "" : "/") + printable(name);
}

}  // namespace airlock::cli
