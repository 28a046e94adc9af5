#include "guest/build/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <array>
#include <memory>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "guest/caller.h"

// libarchive only reads here: what it has for writing cannot keep links inside a root.
namespace airlock::guest {
namespace {

constexpr std::string_view whiteout = ".wh.";
constexpr std::string_view opaque = ".wh..wh..opq";

struct Name {
  std::string folder;  // Relative to the root, which is "".
  std::string last;

  std::string whole() const { return join_path(folder, last); }
};

Result<Name> parse_name(const char* text, Archive kind) {
  const std::string_view path = text == nullptr ? "" : text;
  Name name;
  for (const auto part : split(path, '/')) {
    if (part == ".." || (kind == Archive::files && path.starts_with('/'))) {
      return fail(Code::invalid_argument, "\"{}\" points outside the archive's root",
                  printable(path, 200));
    }
    if (!part.empty() && part != ".") name = {name.whole(), std::string(part)};
  }
  return name;
}

// A path to `name` that leads through no link, whatever led to the folder.
std::string inside(const Fd& folder, std::string_view name) {
  return fmt::format("/proc/self/fd/{}/{}", folder.get(), name);
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

class Unpacker {
 public:
  Unpacker(archive* reader, Fd root, Archive kind, uint64_t room)
      : reader_(reader), root_(std::move(root)), kind_(kind), room_(room) {}

  Result<void> run() {
    for (size_t count = 0; count <= max_archive_entries; ++count) {
      archive_entry* entry = nullptr;
      const int status = archive_read_next_header(reader_, &entry);
      if (status == ARCHIVE_EOF) return ok();
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return damaged();
      TRY_LET(name, parse_name(archive_entry_pathname(entry), kind_));
      if (name.last.empty()) continue;
      if (auto added = add(entry, name); !added) {
        return wrap(added.error(), "unpack {}", printable(name.whole(), 200));
      }
    }
    return fail(Code::too_large, "the archive has more than {} entries", max_archive_entries);
  }

  Failure damaged() const {
    const char* cause = archive_error_string(reader_);
    return fail(Code::invalid_argument, "it is not a whole tar, plain, gzip or zstd: {}",
                cause == nullptr ? "it ends early" : cause);
  }

 private:
  Result<Fd> open_folder(const std::string& path) const {
    open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                 .resolve = kind_ == Archive::layer ? uint64_t{RESOLVE_IN_ROOT}
                                                    : RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    Fd folder(static_cast<int>(
        syscall(SYS_openat2, root_.get(), path.empty() ? "." : path.c_str(), &how, sizeof how)));
    if (folder) return folder;
    if (errno != ELOOP) return fail_errno("open its folder");
    return fail(Code::invalid_argument,
                "it leads through a link, which may point outside the root");
  }

  Result<Fd> open_or_make_folder(const std::string& path) const {
    auto folder = open_folder(path);
    if (folder || folder.error().code != Code::not_found) return folder;
    std::string made;
    for (const auto part : split(path, '/')) {
      TRY_LET(parent, open_folder(made));
      if (mkdir(inside(parent, part).c_str(), 0755) != 0 && errno != EEXIST) {
        return fail_errno("make its folder");
      }
      made = join_path(made, part);
    }
    return open_folder(path);
  }

  Result<void> add(archive_entry* entry, const Name& name) {
    // What a VM mounts there is not the image's to change.
    const std::string whole = name.whole();
    if (kind_ == Archive::layer && whole == "run") return ok();
    for (const std::string_view mounted : {"dev/", "proc/", "sys/"}) {
      if (kind_ == Archive::layer && (whole + "/").starts_with(mounted)) return ok();
    }
    TRY_LET(folder, open_or_make_folder(name.folder));
    const std::string path = inside(folder, name.last);
    if (kind_ == Archive::layer) {
      for (std::string added = whole; !added.empty() && added_.insert(added).second;) {
        added.resize(added.rfind('/') == std::string::npos ? 0 : added.rfind('/'));
      }
      if (name.last == opaque) return remove_older(inside(folder, "."), name.folder);
      if (name.last.starts_with(whiteout)) return white_out(folder, name);
    }
    if (archive_entry_filetype(entry) != AE_IFDIR || !is_folder(path)) {
      TRY(remove_tree(path));
      if (const char* other = archive_entry_hardlink(entry)) return link_to(other, path);
      TRY(create(entry, path));
    }
    return describe(entry, path);
  }

  Result<void> white_out(const Fd& folder, const Name& name) const {
    const std::string hidden = name.last.substr(whiteout.size());
    if (hidden.empty() || hidden == "." || hidden == "..") {
      return fail(Code::invalid_argument, "it points outside its folder");
    }
    return remove_if_older(inside(folder, hidden), join_path(name.folder, hidden));
  }

  // A whiteout hides what earlier layers hold, wherever it stands in its own.
  Result<void> remove_if_older(const std::string& path, const std::string& name) const {
    if (name == "dev" || name == "proc" || name == "sys" || name == "run") return ok();
    if (!added_.contains(name)) return remove_tree(path);
    return is_folder(path) ? remove_older(path, name) : ok();
  }

  Result<void> remove_older(const std::string& folder, const std::string& name) const {
    TRY_LET(children, list_folder(folder));
    for (const auto& child : children) {
      TRY(remove_if_older(join_path(folder, child), join_path(name, child)));
    }
    return ok();
  }

  Result<void> link_to(const char* other, const std::string& path) const {
    TRY_LET(name, parse_name(other, kind_));
    TRY_LET(folder, open_folder(name.folder));
    if (link(inside(folder, name.last).c_str(), path.c_str()) != 0) return fail_errno("link it");
    return ok();
  }

  Result<void> create(archive_entry* entry, const std::string& path) {
    const mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFREG) return write_contents(entry, path);
    int status = 0;
    if (type == AE_IFDIR) {
      status = mkdir(path.c_str(), 0755);
    } else if (const char* target = archive_entry_symlink(entry); target != nullptr) {
      status = symlink(target, path.c_str());
    } else if (kind_ == Archive::layer || type == AE_IFIFO) {
      status = mknod(path.c_str(), type, archive_entry_rdev(entry));
    } else {
      return fail(Code::invalid_argument, "it is no file, folder or link");
    }
    return status == 0 ? ok() : fail_errno("make it");
  }

  Result<void> write_contents(archive_entry* entry, const std::string& path) {
    const auto size = static_cast<uint64_t>(archive_entry_size(entry));
    if (size > room_ - used_) {
      return fail(Code::too_large,
                  "the archive swells past the {} that the template's disk has free",
                  human_size(room_));
    }
    used_ += size;
    TRY_LET(file, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
    for (;;) {
      const void* bytes = nullptr;
      size_t count = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(reader_, &bytes, &count, &offset);
      if (status == ARCHIVE_EOF) break;
      if (status != ARCHIVE_OK) return damaged();
      if (lseek(file.get(), offset, SEEK_SET) < 0) return fail_errno("write it");
      TRY(write_all(file.get(), {static_cast<const char*>(bytes), count}));
    }
    if (archive_entry_sparse_count(entry) > 0 &&
        ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
      return fail_errno("write it");
    }
    return ok();
  }

  // In this order, since a change of owner clears the set-id bits and capabilities.
  Result<void> describe(archive_entry* entry, const std::string& path) const {
    const bool is_link = archive_entry_symlink(entry) != nullptr;
    const bool is_layer = kind_ == Archive::layer;
    const timespec time{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    if ((is_layer &&
         lchown(path.c_str(), archive_entry_uid(entry), archive_entry_gid(entry)) != 0) ||
        (!is_link && chmod(path.c_str(), archive_entry_perm(entry)) != 0) ||
        utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW) !=
            0) {
      return fail_errno("set its owner, mode and time");
    }
    const char* name = nullptr;
    const void* value = nullptr;
    size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (is_layer && archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
      // Images carry attributes of other systems too.
      lsetxattr(path.c_str(), name, value, size, 0);
    }
    return ok();
  }

  archive* reader_;
  Fd root_;
  Archive kind_;
  uint64_t room_;
  uint64_t used_ = 0;
  std::set<std::string> added_;  // By this layer, with the folders that they are in.
};

}  // namespace

Result<void> unpack(int input, const std::string& root, Archive kind, uint64_t room) {
  TRY_LET(folder, open_file(root, O_PATH | O_DIRECTORY));
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                      &archive_read_free);
  archive_read_support_format_tar(reader.get());
  archive_read_support_format_empty(reader.get());
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_zstd(reader.get());
  Unpacker unpacker(reader.get(), std::move(folder), kind, room);
  if (archive_read_open_fd(reader.get(), input, 256 * KiB) != ARCHIVE_OK) return unpacker.damaged();
  TRY(unpacker.run());
  // A tar ends in padding, and whoever sends it checks the digest of the whole.
  std::array<char, 16 * KiB> rest{};
  while (read(input, rest.data(), rest.size()) > 0) continue;
  return ok();
}

}  // namespace airlock::guest
