#include "control/build/uploads.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <functional>

#include "base/digest.h"
#include "base/file.h"
#include "base/on_exit.h"
#include "base/workers.h"

namespace airlock::control {
namespace {

constexpr size_t max_key_length = 128;
constexpr auto permit_lasts = 6h;
constexpr auto keep_unused = std::chrono::days(7);
constexpr auto keep_draft = std::chrono::days(1);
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

Result<void> check_room(const std::string& folder, uint64_t written, uint64_t coming) {
  if (coming > max_upload_bytes - written) {
    return fail(Code::too_large, "an upload can have {} at most", human_size(max_upload_bytes));
  }
  TRY_LET(free, free_space(folder));
  if (free >= reserved_bytes + coming) return ok();
  return fail(Code::no_space, "the server's disk has no room for the upload");
}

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

}  // namespace

Result<UploadName> UploadName::parse(ProjectId project, std::string_view key) {
  if (key.empty() || key.size() > max_key_length ||
      to_lower(key).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") !=
          std::string::npos) {
    return fail(Code::invalid_argument,
                "the hash of files must be 1 to {} letters, digits, _ and -", max_key_length);
  }
  return UploadName{std::move(project), std::string(key)};
}

std::string Uploads::path_of(const UploadName& name) const {
  return fmt::format("{}/{}-{}", folder_, name.project.str(), name.key);
}

Task<bool> Uploads::has(UploadName name) const {
  co_return co_await offload(
      [&] { return utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0) == 0; });
}

std::string Uploads::sign(const UploadName& name, int64_t expiry_ms) const {
  const auto text = fmt::format("{} {} {}", name.project.str(), name.key, expiry_ms);
  return fmt::format("{}-{}", expiry_ms, to_hex(hmac_sha256(secret_, text)));
}

std::string Uploads::permit(const UploadName& name, WallTime now) const {
  return sign(name, unix_ms(now + permit_lasts));
}

Result<void> Uploads::check_permit(const UploadName& name, std::string_view permit,
                                   WallTime now) const {
  const int64_t expiry = parse_integer<int64_t>(split(permit, '-').front()).value_or(0);
  if (expiry > unix_ms(now) && secrets_equal(permit, sign(name, expiry))) return ok();
  return fail(Code::forbidden, "this upload URL is not valid, or no longer: ask for a new one");
}

Task<Result<void>> Uploads::put(UploadName name, net::BodyReader& contents) const {
  const std::string draft = fmt::format("{}.{}", path_of(name), random_name(8));
  const OnExit clear([&] { unlink(draft.c_str()); });
  CO_TRY_LET(file, co_await offload([&]() -> Result<Fd> {
               TRY(make_folder(folder_, 0700));
               TRY(check_room(folder_, 0, contents.stated_length().value_or(0)));
               return open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
             }));
  for (uint64_t written = 0;;) {
    CO_TRY_LET(piece, co_await contents.read());
    if (piece.empty()) break;
    CO_TRY(co_await offload([&] {
      return check_room(folder_, written, piece.size()).and_then([&] {
        return write_all(file.get(), piece);
      });
    }));
    written += piece.size();
  }
  co_return co_await offload(
      [&] { return sync_path(draft).and_then([&] { return rename_path(draft, path_of(name)); }); });
}

Task<Result<std::unique_ptr<net::BodyReader>>> Uploads::open(UploadName name) const {
  auto file = co_await offload([&] { return open_file(path_of(name), O_RDONLY); });
  if (file) co_return std::make_unique<FileReader>(std::move(*file));
  if (file.error().code != Code::not_found) co_return Failure(file.error());
  co_return fail(Code::not_found, "its files ({}) have not been uploaded", name.key);
}

Task<Result<void>> Uploads::expire() const {
  co_return co_await offload([&] {
    return remove_those(folder_, [now = wall_now()](const std::string& name, WallTime used) {
      return now - used > (name.find('.') == std::string::npos ? keep_unused : keep_draft);
    });
  });
}

Task<Result<void>> Uploads::clear(ProjectId project) const {
  co_return co_await offload([&] {
    return remove_those(folder_, [&](const std::string& name, WallTime) {
      return name.starts_with(project.str() + "-");
    });
  });
}

}  // namespace airlock::control
