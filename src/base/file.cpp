#include "base/file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/on_exit.h"

namespace airlock {

Result<Fd> open_file(const std::string& path, int flags, mode_t mode) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("open {}", path);
  return fd;
}

Result<Fd> open_beneath(int folder, const std::string& path, int flags) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
               .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  Fd fd(static_cast<int>(syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how)));
  if (!fd) return fail_errno("open {}", path);
  return fd;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<uint64_t> file_size(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return fail_errno("read a file's size");
  return status.st_size;
}

Result<uint64_t> free_space(const std::string& folder) {
  struct statvfs status{};
  if (statvfs(folder.c_str(), &status) != 0) return fail_errno("measure {}", folder);
  return uint64_t{status.f_bavail} * status.f_frsize;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string bytes;
  std::array<char, 16384> buffer;
  for (;;) {
    const ssize_t got = ::read(fd, buffer.data(), buffer.size());
    if (got == 0) return bytes;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return Failure(error_from_errno(errno));
    bytes.append(buffer.data(), got);
    if (bytes.size() > limit) return fail(Code::too_large, "it is longer than {} bytes", limit);
  }
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  TRY_LET(file, open_file(path, O_RDONLY));
  auto bytes = read_all(file.get(), limit);
  if (!bytes) return wrap(bytes.error(), "read {}", path);
  return bytes;
}

Result<void> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(fd, bytes.data(), bytes.size());
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return Failure(error_from_errno(errno));
    bytes.remove_prefix(put);
  }
  return {};
}

Result<void> write_existing(const std::string& path, std::string_view bytes) {
  TRY_LET(file, open_file(path, O_WRONLY));
  if (auto put = write_all(file.get(), bytes); !put) return wrap(put.error(), "write {}", path);
  return {};
}

Result<void> replace_file(const std::string& path, std::string_view bytes, mode_t mode,
                          Durability durability) {
  const bool sync = durability == Durability::survives_power_loss;
  const std::string draft = path + ".new";
  TRY_LET(file, open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, mode));
  OnExit discard([&] { ::unlink(draft.c_str()); });
  if (fchmod(file.get(), mode) != 0) return fail_errno("set the mode of {}", path);
  if (auto put = write_all(file.get(), bytes); !put) return wrap(put.error(), "write {}", path);
  if (sync && fsync(file.get()) != 0) return fail_errno("write {}", path);
  TRY(rename_path(draft, path));
  discard.dismiss();
  return sync ? sync_path(parent_of(path)) : ok();
}

Result<void> sync_path(const std::string& path) {
  TRY_LET(file, open_file(path, O_RDONLY));
  if (fsync(file.get()) != 0) return fail_errno("sync {}", path);
  return {};
}

Result<void> rename_path(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return fail_errno("rename {} to {}", from, to);
  return {};
}

Result<void> make_folder(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) return fail_errno("make {}", path);
  const std::string only_a_folder = path + "/";
  if (::chmod(only_a_folder.c_str(), mode) != 0) return fail_errno("set the mode of {}", path);
  return {};
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    names.push_back(at->path().filename());
  }
  if (error) return wrap(error_from_errno(error.value()), "list {}", path);
  std::sort(names.begin(), names.end());
  return names;
}

Result<void> remove_tree(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return wrap(error_from_errno(error.value()), "remove {}", path);
  return {};
}

Result<void> discard_folder(const std::string& path) {
  const auto doomed = path + ".old";
  TRY(remove_tree(doomed));
  if (exists(path)) TRY(rename_path(path, doomed));
  return remove_tree(doomed);
}

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return path.substr(0, std::max<size_t>(slash, 1));
}

Result<void> reflink(const std::string& from, const std::string& to, mode_t mode) {
  TRY_LET(source, open_file(from, O_RDONLY | O_NOFOLLOW));
  TRY_LET(target, open_file(to, O_WRONLY | O_CREAT | O_EXCL, mode));
  OnExit discard([&] { ::unlink(to.c_str()); });
  if (fchmod(target.get(), mode) != 0) return fail_errno("set the mode of {}", to);
  if (ioctl(target.get(), FICLONE, source.get()) != 0) return fail_errno("reflink {}", from);
  discard.dismiss();
  return {};
}

}  // namespace airlock
