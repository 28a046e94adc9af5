#include "storage/objects/folder_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/random.h"
#include "base/text.h"
#include "base/workers.h"
#include "storage/objects/folder_listing.h"
#include "storage/objects/keys.h"

namespace airlock::storage {
namespace {

constexpr size_t threads = 4;
constexpr int put_attempts = 3;

Result<void> make_folders(const std::string& path) {
  if (exists(path)) return ok();
  const std::string parent = parent_of(path);
  if (parent != path) TRY(make_folders(parent));
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return fail_errno("make {}", path);
  return sync_path(parent);
}

// A draft is locked for as long as its writer lives.
void clear_abandoned(const std::string& drafts) {
  for (const auto& name : list_folder(drafts).value_or(std::vector<std::string>{})) {
    const std::string path = fmt::format("{}/{}", drafts, name);
    const auto draft = open_file(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (draft && flock(draft->get(), LOCK_EX | LOCK_NB) == 0) ::unlink(path.c_str());
  }
}

Result<std::string> read_range(int file, uint64_t offset, size_t length) {
  std::string bytes(length, '\0');
  size_t filled = 0;
  while (filled < length) {
    const ssize_t got =
        pread(file, bytes.data() + filled, length - filled, static_cast<off_t>(offset + filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return Failure(error_from_errno(errno));
    if (got > 0) filled += got;
  }
  bytes.resize(filled);
  return bytes;
}

// Whatever else goes wrong with the folder says nothing about an object.
Failure broken(const Error& cause) {
  return fail(cause.code == Code::no_space ? Code::no_space : Code::unavailable,
              "the object store's folder: {}", cause.message);
}

// The store's work, all of which blocks. Any thread may call it.
class Folder {
 public:
  Folder(std::string root, uint64_t keep_free)
      : root_(std::move(root)), keep_free_(keep_free), listing_(root_) {}

  Result<void> put(const std::string& key, std::string_view bytes) {
    TRY(check_key(key));
    TRY(begin());
    for (int attempt = 1;; ++attempt) {
      const auto written = write(key, bytes);
      if (written) return ok();
      const bool folder_vanished = written.error().code == Code::not_found;
      if (!folder_vanished || attempt == put_attempts) return broken(written.error());
    }
  }

  Result<std::string> read(const std::string& key, uint64_t offset, size_t length,
                           uint64_t size_limit) {
    TRY(check_key(key));
    TRY(begin());
    const std::string path = path_of(key);
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (file ? fstat(file.get(), &status) != 0 : (errno != ENOENT && errno != ENOTDIR)) {
      return broken(fail_errno("open {}", path).value());
    }
    if (!S_ISREG(status.st_mode)) return fail(Code::not_found, "there is no object {}", key);
    const uint64_t size = status.st_size;
    if (size > size_limit) {
      return fail(Code::too_large, "the object {} is longer than {} bytes", key, size_limit);
    }
    auto bytes = read_range(file.get(), offset, std::min(length, size - std::min(offset, size)));
    if (!bytes) return broken(wrap(bytes.error(), "read {}", path).value());
    return bytes;
  }

  Result<void> remove(const std::string& key) {
    TRY(check_key(key));
    TRY(begin());
    std::string path = path_of(key);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR && errno != EISDIR) {
      return broken(fail_errno("remove {}", path).value());
    }
    const std::lock_guard lock(tree_);
    for (auto depth = std::ranges::count(key, '/'); depth > 0; --depth) {
      path = parent_of(path);
      if (::rmdir(path.c_str()) != 0) break;
    }
    return ok();
  }

  Result<ObjectPage> list(const std::string& prefix, const std::string& after) {
    TRY(check_key_prefix(prefix));
    TRY(begin());
    const std::lock_guard lock(tree_);
    auto page = listing_.page(prefix, after);
    if (!page) return broken(page.error());
    return page;
  }

 private:
  std::string path_of(const std::string& key) const { return root_ + "/" + key; }

  // No key has a "~".
  std::string drafts() const { return root_ + "/~drafts"; }

  // A root that is missing is an empty store. One that cannot be entered is not.
  Result<void> begin() {
    if (::access((root_ + "/.").c_str(), F_OK) != 0 && errno != ENOENT) {
      return broken(fail_errno("open {}", root_).value());
    }
    std::call_once(cleared_, clear_abandoned, drafts());
    return ok();
  }

  Result<void> write(const std::string& key, std::string_view bytes) {
    const std::string path = path_of(key);
    const std::string draft = drafts() + "/" + random_name(20);
    std::unique_lock lock(tree_);
    TRY(make_folders(drafts()));
    lock.unlock();
    TRY_LET(free, free_space(root_));
    if (free < keep_free_ + bytes.size()) {
      return fail(Code::no_space, "its disk is full, but for {} that are left to others",
                  human_size(free));
    }

    TRY_LET(file, open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
    OnExit discard([&] { ::unlink(draft.c_str()); });
    flock(file.get(), LOCK_EX | LOCK_NB);
    if (auto put = write_all(file.get(), bytes); !put) return wrap(put.error(), "write {}", path);
    if (fsync(file.get()) != 0) return fail_errno("write {}", path);

    lock.lock();
    TRY(make_folders(parent_of(path)));
    TRY(rename_path(draft, path));
    discard.dismiss();
    listing_.note_new(key);
    lock.unlock();
    return sync_path(parent_of(path));
  }

  const std::string root_;
  const uint64_t keep_free_;
  std::once_flag cleared_;

  // Held to make, enter or remove a folder, so that nobody relies on one that is not yet durable.
  std::mutex tree_;
  FolderListing listing_;
};

class FolderStore final : public ObjectStore {
 public:
  FolderStore(std::string root, uint64_t keep_free) : folder_(std::move(root), keep_free) {}

  Task<Result<void>> put(std::string key, std::string bytes) override {
    co_return co_await workers().run([&] { return folder_.put(key, bytes); });
  }

  Task<Result<std::string>> get(std::string key, size_t limit) override {
    co_return co_await workers().run([&] { return folder_.read(key, 0, limit, limit); });
  }

  Task<Result<std::string>> get_part(std::string key, uint64_t offset, size_t length) override {
    co_return co_await workers().run([&] { return folder_.read(key, offset, length, UINT64_MAX); });
  }

  Task<Result<void>> remove(std::string key) override {
    co_return co_await workers().run([&] { return folder_.remove(key); });
  }

  Task<Result<ObjectPage>> list(std::string prefix, std::string after) override {
    co_return co_await workers().run([&] { return folder_.list(prefix, after); });
  }

 private:
  // Its own, so that a mount that hangs holds up nothing else. They start late, once the process
  // has given up root.
  Workers& workers() {
    if (!workers_) workers_.emplace(threads);
    return *workers_;
  }

  Folder folder_;
  std::optional<Workers> workers_;
};

}  // namespace

std::shared_ptr<ObjectStore> open_folder_store(std::string path, uint64_t keep_free) {
  return std::make_shared<FolderStore>(std::move(path), keep_free);
}

}  // namespace airlock::storage
