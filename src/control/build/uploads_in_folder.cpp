#include <fcntl.h>
#include <sys/stat.h>

#include <functional>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/random.h"
#include "base/workers.h"
#include "control/build/uploads.h"

namespace airlock::control {
namespace {

// The database is on the same disk.
constexpr uint64_t reserved_bytes = 1 * GiB;
constexpr size_t piece_bytes = 256 * KiB;

class FileReader final : public net::BodyReader {
 public:
  explicit FileReader(Fd file) : file_(std::move(file)) {}

  Task<Result<std::string_view>> read() override {
    co_return co_await offload([this]() -> Result<std::string_view> {
      const ssize_t count = ::read(file_.get(), buffer_.data(), buffer_.size());
      if (count < 0) return fail_errno("read an upload");
      return std::string_view(buffer_).substr(0, count);
    });
  }

 private:
  Fd file_;
  std::string buffer_ = std::string(piece_bytes, '\0');
};

using Test = std::function<bool(const std::string& name, WallTime used)>;

Result<void> remove_those(const std::string& folder, const Test& is_doomed) {
  if (!exists(folder)) return ok();
  TRY_LET(names, list_folder(folder));
  for (const auto& name : names) {
    const auto path = fmt::format("{}/{}", folder, name);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    if (is_doomed(name, WallTime(std::chrono::seconds(status.st_mtime)))) TRY(remove_tree(path));
  }
  return ok();
}

class FolderUploads final : public Uploads {
 public:
  explicit FolderUploads(std::string folder)
      : Uploads(random_bytes(32)), folder_(std::move(folder)) {}

  Task<bool> has(UploadName name) const override;
  Task<Result<void>> put(UploadName name, net::BodyReader& contents) const override;
  Task<Result<std::unique_ptr<net::BodyReader>>> open(UploadName name) const override;
  Task<Result<void>> expire() const override;
  Task<Result<void>> clear(ProjectId project) const override;

 private:
  std::string path_of(const UploadName& name) const {
    return fmt::format("{}/{}-{}", folder_, name.project.str(), name.key);
  }

  Result<void> check_room(uint64_t written, uint64_t coming) const {
    TRY(check_size(written, coming));
    TRY_LET(free, free_space(folder_));
    if (free >= reserved_bytes + coming) return ok();
    return fail(Code::no_space, "the server's disk has no room for the upload");
  }

  std::string folder_;
};

Task<bool> FolderUploads::has(UploadName name) const {
  co_return co_await offload(
      [&] { return utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0) == 0; });
}

Task<Result<void>> FolderUploads::put(UploadName name, net::BodyReader& contents) const {
  const std::string draft = fmt::format("{}.{}", path_of(name), random_name(8));
  const OnExit clear([&] { unlink(draft.c_str()); });
  CO_TRY_LET(file, co_await offload([&]() -> Result<Fd> {
               TRY(make_folder(folder_, 0700));
               TRY(check_room(0, contents.stated_length().value_or(0)));
               return open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
             }));
  for (uint64_t written = 0;;) {
    CO_TRY_LET(piece, co_await contents.read());
    if (piece.empty()) break;
    CO_TRY(co_await offload([&] {
      return check_room(written, piece.size()).and_then([&] {
        return write_all(file.get(), piece);
      });
    }));
    written += piece.size();
  }
  co_return co_await offload(
      [&] { return sync_path(draft).and_then([&] { return rename_path(draft, path_of(name)); }); });
}

Task<Result<std::unique_ptr<net::BodyReader>>> FolderUploads::open(UploadName name) const {
  auto file = co_await offload([&] { return open_file(path_of(name), O_RDONLY); });
  if (file) co_return std::make_unique<FileReader>(std::move(*file));
  if (file.error().code != Code::not_found) co_return Failure(file.error());
  co_return missing(name);
}

Task<Result<void>> FolderUploads::expire() const {
  co_return co_await offload([&] {
    return remove_those(folder_, [now = wall_now()](const std::string& name, WallTime used) {
      return now - used > (name.find('.') == std::string::npos ? keep_unused : keep_draft);
    });
  });
}

Task<Result<void>> FolderUploads::clear(ProjectId project) const {
  co_return co_await offload([&] {
    return remove_those(folder_, [&](const std::string& name, WallTime) {
      return name.starts_with(project.str() + "-");
    });
  });
}

}  // namespace

std::shared_ptr<Uploads> uploads_in_folder(std::string folder) {
  return std::make_shared<FolderUploads>(std::move(folder));
}

}  // namespace airlock::control
