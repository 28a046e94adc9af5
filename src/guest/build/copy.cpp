#include "guest/build/copy.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "guest/build/unpack.h"
#include "guest/caller.h"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;

bool is_folder(const std::string& path) {
  std::error_code missing;
  return fs::is_directory(fs::symlink_status(path, missing));
}

bool leads_to_folder(const std::string& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

bool is_same_link(const std::string& one, const std::string& other) {
  std::error_code no_link;
  const auto target = fs::read_symlink(one, no_link);
  return !target.empty() && target == fs::read_symlink(other, no_link);
}

Result<void> merge(const std::string& from, const std::string& to) {
  // Only a folder is merged through a link. Anything else takes the link's place.
  if (is_folder(from) ? !leads_to_folder(to) : !is_folder(to)) {
    TRY(remove_tree(to));
    return rename_path(from, to);
  }
  if (!is_folder(from)) {
    return fail(Code::conflict, "a file cannot take the place of the folder {}", printable(to));
  }
  TRY_LET(names, list_folder(from));
  for (const auto& name : names) TRY(merge(join_path(from, name), join_path(to, name)));
  return ok();
}

Result<std::string> find_source(const std::string& stage, const std::string& source) {
  std::string path = stage;
  struct stat status{};
  for (const auto part : split(source, '/')) {
    if (part.empty() || part == ".") continue;
    const bool is_way = part != ".." && is_folder(path);
    path = join_path(path, part);
    if (!is_way || lstat(path.c_str(), &status) != 0) {
      return fail(Code::not_found, "the files that were sent do not hold \"{}\"",
                  printable(source));
    }
  }
  return path;
}

}  // namespace

Result<void> make_folders(const std::string& path, Owner owner) {
  if (path.empty() || leads_to_folder(path)) return ok();
  TRY(make_folders(parent_of(path), owner));
  if (mkdir(path.c_str(), 0755) != 0 || chown(path.c_str(), owner.uid, owner.gid) != 0) {
    return fail_errno("make the folder {}", printable(path));
  }
  return ok();
}

Result<void> hand_over(const std::string& path, Owner owner, std::optional<mode_t> mode) {
  struct stat status{};
  // The mode is set in any case, since a change of owner clears its set-id bits.
  if (lstat(path.c_str(), &status) != 0 || lchown(path.c_str(), owner.uid, owner.gid) != 0 ||
      (!S_ISLNK(status.st_mode) && chmod(path.c_str(), mode.value_or(status.st_mode)) != 0)) {
    return fail_errno("set the owner and mode of {}", printable(path));
  }
  if (!S_ISDIR(status.st_mode)) return ok();
  TRY_LET(names, list_folder(path));
  for (const auto& name : names) TRY(hand_over(join_path(path, name), owner, mode));
  return ok();
}

Result<void> seed_run(const std::string& from, const std::string& to) {
  TRY_LET(names, list_folder(from));
  for (const auto& name : names) {
    const std::string source = join_path(from, name);
    const std::string target = join_path(to, name);
    struct stat status{};
    if (lstat(source.c_str(), &status) != 0) return fail_errno("look at {}", printable(source));
    std::error_code error;
    if (S_ISDIR(status.st_mode)) {
      TRY(make_folder(target, 0700));
      TRY(seed_run(source, target));
    } else if (S_ISLNK(status.st_mode) || (S_ISREG(status.st_mode) && !name.ends_with(".pid"))) {
      fs::copy(source, target, fs::copy_options::copy_symlinks, error);
    } else {
      continue;
    }
    if (error) return fail(Code::internal, "copy to {}: {}", printable(target), error.message());
    if (lchown(target.c_str(), status.st_uid, status.st_gid) != 0 ||
        (!S_ISLNK(status.st_mode) && chmod(target.c_str(), status.st_mode) != 0)) {
      return fail_errno("set the owner and mode of {}", printable(target));
    }
  }
  return ok();
}

bool names_a_folder(std::string_view destination) {
  const auto last = destination.substr(destination.rfind('/') + 1);
  return last.empty() || last == "." || last == "..";
}

Result<void> copy_from_archive(int input, const std::string& stage, const Copy& copy) {
  TRY(make_folder(stage, 0755));
  const OnExit clear([&] { std::ignore = remove_tree(stage); });
  TRY_LET(room, free_space(stage));
  TRY(unpack(input, stage, Archive::files, room));
  TRY_LET(source, find_source(stage, copy.source));
  TRY(hand_over(source, copy.owner, copy.mode));

  std::string target = copy.destination;
  if (!is_folder(source) &&
      (copy.into_folder || (leads_to_folder(target) && !is_same_link(source, target)))) {
    target = join_path(target, fs::path(source).filename().string());
  }
  TRY(make_folders(is_folder(source) ? target : parent_of(target), copy.owner));
  return merge(source, target);
}

}  // namespace airlock::guest
