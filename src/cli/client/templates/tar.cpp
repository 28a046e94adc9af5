#include "cli/client/templates/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/client/templates/ignore.h"

namespace airlock::cli {
namespace {

constexpr size_t piece_bytes = 256 * KiB;

Failure failure_of(archive* tar) {
  const char* why = archive_error_string(tar);
  return fail(Code::invalid_argument, "{}", printable(why != nullptr ? why : "it is damaged"));
}

class PackedTree final : public Payload {
 public:
  explicit PackedTree(const FileTree& tree) : next_(tree.begin()), end_(tree.end()) {
    const auto keep = [](archive*, void* self, const void* bytes, size_t size) -> la_ssize_t {
      auto& tree = *static_cast<PackedTree*>(self);
      if (tree.abandoned_) return -1;
      tree.output_.append(static_cast<const char*>(bytes), size);
      return static_cast<la_ssize_t>(size);
    };
    // GNU's format holds any name as its bytes, whatever the locale.
    if (!tar_ || archive_write_set_format_gnutar(tar_.get()) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(tar_.get(), 0) != ARCHIVE_OK ||
        archive_write_open(tar_.get(), this, nullptr, keep, nullptr) != ARCHIVE_OK) {
      throw std::bad_alloc();
    }
  }

  // Otherwise a file that was left half read would be padded to its size, in memory.
  ~PackedTree() override {
    abandoned_ = true;
    tar_.reset();
  }

  Result<std::string_view> next() override {
    output_.clear();
    while (output_.size() < piece_bytes && !closed_) {
      if (file_) {
        TRY(copy_piece());
      } else if (next_ != end_) {
        TRY(begin_entry(next_->first, next_->second));
        ++next_;
      } else {
        closed_ = true;
        if (archive_write_close(tar_.get()) != ARCHIVE_OK) return failure_of(tar_.get());
      }
    }
    return output_;
  }

  std::string hash() override { return to_hex(hasher_.finish()); }

 private:
  Result<void> begin_entry(const std::string& path, const TreeEntry& entry) {
    hasher_.add(fmt::format("{:o} {} {} {}", entry.mode, entry.size, path.size(), path));
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                          archive_entry_free);
    archive_entry_copy_pathname(header.get(), path.c_str());
    archive_entry_set_mode(header.get(), entry.mode);
    archive_entry_set_mtime(header.get(), std::max<int64_t>(entry.modified, 0), 0);
    archive_entry_set_size(header.get(),
                           S_ISREG(entry.mode) ? static_cast<int64_t>(entry.size) : 0);
    if (S_ISLNK(entry.mode)) {
      archive_entry_copy_symlink(header.get(), entry.text.c_str());
      hasher_.add(entry.text);
    }
    if (archive_write_header(tar_.get(), header.get()) < ARCHIVE_WARN)
      return failure_of(tar_.get());
    if (!S_ISREG(entry.mode)) return ok();
    if (entry.local_path.empty()) return write(entry.text);

    shown_path_ = printable(entry.local_path);
    file_ = Fd(::open(entry.local_path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!file_) return fail_errno("read {}", shown_path_);
    unread_ = entry.size;
    return ok();
  }

  Result<void> copy_piece() {
    const ssize_t got = ::read(file_.get(), input_.data(), input_.size());
    if (got < 0) return errno == EINTR ? ok() : fail_errno("read {}", shown_path_);
    const auto size = static_cast<size_t>(got);
    if (size > unread_ || (size == 0 && unread_ > 0)) {
      return fail(Code::conflict, "{} changed while it was being read", shown_path_);
    }
    unread_ -= size;
    if (size == 0) file_ = Fd();
    return write({input_.data(), size});
  }

  Result<void> write(std::string_view bytes) {
    hasher_.add(bytes);
    if (bytes.empty() || archive_write_data(tar_.get(), bytes.data(), bytes.size()) >= 0)
      return ok();
    return failure_of(tar_.get());
  }

  FileTree::const_iterator next_, end_;
  Sha256 hasher_;
  Fd file_;
  std::string shown_path_;
  uint64_t unread_ = 0;
  std::string input_ = std::string(piece_bytes, '\0');
  std::string output_;
  bool closed_ = false;
  bool abandoned_ = false;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_write_new(), archive_write_free};
};

class MemberContents final : public Payload {
 public:
  explicit MemberContents(std::shared_ptr<archive> tar) : tar_(std::move(tar)) {}

  Result<std::string_view> next() override {
    const la_ssize_t got = archive_read_data(tar_.get(), buffer_.data(), buffer_.size());
    if (got < 0) return failure_of(tar_.get());
    const std::string_view piece(buffer_.data(), got);
    hasher_.add(piece);
    return piece;
  }

  std::string hash() override { return to_hex(hasher_.finish()); }

 private:
  std::shared_ptr<archive> tar_;
  Sha256 hasher_;
  std::string buffer_ = std::string(piece_bytes, '\0');
};

}  // namespace

Result<std::string> hash_of(Payload& payload) {
  while (true) {
    TRY_LET(piece, payload.next());
    if (piece.empty()) return payload.hash();
  }
}

std::unique_ptr<Payload> pack(const FileTree& tree) { return std::make_unique<PackedTree>(tree); }

Result<TarReader> TarReader::open(const std::string& path) {
  const std::shared_ptr<archive> tar(archive_read_new(), archive_read_free);
  if (!tar) throw std::bad_alloc();
  archive_read_support_format_tar(tar.get());
  archive_read_support_filter_bzip2(tar.get());
  archive_read_support_filter_gzip(tar.get());
  archive_read_support_filter_xz(tar.get());
  archive_read_support_filter_zstd(tar.get());
  if (archive_read_open_filename(tar.get(), path.c_str(), piece_bytes) != ARCHIVE_OK) {
    return failure_of(tar.get());
  }
  return TarReader(tar);
}

Result<std::optional<TarReader::Member>> TarReader::next_member() {
  archive_entry* header = nullptr;
  const int status = archive_read_next_header(tar_.get(), &header);
  if (status == ARCHIVE_EOF) return std::nullopt;
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return failure_of(tar_.get());

  const auto tidy = [](std::string_view path) { return join(names_along(path), "/"); };
  const char* path = archive_entry_pathname(header);
  Member member{tidy(path != nullptr ? path : ""),
                static_cast<uint64_t>(archive_entry_size(header))};
  if (const char* original = archive_entry_hardlink(header)) member.link = tidy(original);
  if (const char* target = archive_entry_symlink(header)) {
    member.link = tidy(member.path + "/../" + target);
  }
  return member;
}

std::unique_ptr<Payload> TarReader::contents() const {
  return std::make_unique<MemberContents>(tar_);
}

}  // namespace airlock::cli
