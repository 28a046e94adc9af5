#include "guest/files/folders.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "guest/files/entries.h"

namespace airlock::guest {

std::string nearest_existing(std::string path) {
  while (path != "/" && !exists(path)) path = parent_of(path);
  return path;
}

Result<void> sync_folder(const std::string& folder) {
  TRY_LET(opened, open_file(folder, O_RDONLY | O_DIRECTORY));
  // EINVAL is a filesystem with nothing to sync, such as /proc.
  if (fsync(opened.get()) != 0 && errno != EINVAL) return fail_errno("sync {}", folder);
  return ok();
}

Result<void> make_folders(const std::string& folder, const User& owner) {
  const std::string top = nearest_existing(folder);
  TRY(require_folder(top));
  for (size_t end = top.size(); end < folder.size();) {
    end = folder.find('/', end + 1);
    const std::string next = folder.substr(0, end);
    if (mkdir(next.c_str(), 0755) != 0) {
      if (errno != EEXIST) return fail_errno("make {}", next);
    } else if (lchown(next.c_str(), owner.uid, owner.gid) != 0) {
      return fail_errno("give {} to {}", next, owner.name);
    }
  }
  for (std::string made = folder; made != top;) {
    made = parent_of(made);
    TRY(sync_folder(made));
  }
  return ok();
}

Result<void> make_new_folder(const std::string& folder, const User& owner) {
  if (struct stat status{}; lstat(folder.c_str(), &status) != 0) {
    return make_folders(folder, owner);
  }
  if (!require_folder(folder)) return fail(Code::invalid_argument, "{} is not a directory", folder);
  return fail(Code::already_exists, "the directory {} already exists", folder);
}

Result<void> move_path(const std::string& from, const std::string& to, const User& owner) {
  if (struct stat status{}; lstat(from.c_str(), &status) != 0) return fail_errno("move {}", from);
  if (to.starts_with(from + "/")) {
    return fail(Code::invalid_argument, "cannot move {} into itself", from);
  }
  TRY(make_folders(parent_of(to), owner));
  if (rename(from.c_str(), to.c_str()) == 0) return sync_folder(parent_of(to));
  if (errno == EXDEV) {
    return fail(Code::invalid_argument, "cannot move {} to {}: it is another filesystem", from, to);
  }
  return fail_errno("move {} to {}", from, to);
}

}  // namespace airlock::guest
