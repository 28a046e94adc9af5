#include "cli/backup/backup_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::cli {
namespace {

constexpr int64_t format = 1;
constexpr auto first_member = "airlock-backup.json";
constexpr auto last_member = "digest";
constexpr size_t piece_bytes = 1 * MiB;

std::string complaint_of(archive* tar) {
  const char* text = archive_error_string(tar);
  return printable(text == nullptr ? "it ends too soon" : text);
}

Failure unwritable(archive* tar) {
  if (archive_errno(tar) > 0) return wrap(error_from_errno(archive_errno(tar)), "write the backup");
  return fail(Code::internal, "write the backup: {}", complaint_of(tar));
}

Failure damaged(std::string_view why) {
  return fail(Code::invalid_argument, "the backup is damaged or cut short: {}", why);
}

bool stays_inside(std::string_view path) {
  return std::ranges::none_of(
      split(path, '/'), [](auto part) { return part.empty() || part == "." || part == ".."; });
}

uint64_t data_bytes_of(archive_entry* entry) {
  if (archive_entry_sparse_reset(entry) == 0) return archive_entry_size(entry);
  uint64_t sum = 0;
  la_int64_t offset = 0;
  for (la_int64_t length = 0; archive_entry_sparse_next(entry, &offset, &length) == ARCHIVE_OK;) {
    sum += length;
  }
  return sum;
}

}  // namespace

void BackupDigest::begin_member(std::string_view path, uint64_t size) {
  digest_.add(fmt::format("{} {}\n", path, size));
  end_ = 0;
}

void BackupDigest::add(uint64_t offset, std::string_view bytes) {
  if (bytes.empty()) return;
  if (offset != end_) digest_.add(fmt::format("{}\n", offset));
  digest_.add(bytes);
  end_ = offset + bytes.size();
}

std::string BackupDigest::finish() { return to_hex(std::exchange(digest_, {}).finish()); }

Result<BackupWriter> BackupWriter::open(int fd) {
  BackupWriter writer({archive_write_new(), [](archive* tar) {
                         // Or it would pad a member that was cut off to its whole size.
                         archive_write_fail(tar);
                         archive_write_free(tar);
                       }});
  archive* tar = writer.tar_.get();
  if (archive_write_set_format_pax_restricted(tar) != ARCHIVE_OK ||
      archive_write_set_bytes_per_block(tar, 256 * KiB) != ARCHIVE_OK ||
      archive_write_set_bytes_in_last_block(tar, 512) != ARCHIVE_OK ||
      archive_write_open_fd(tar, fd) != ARCHIVE_OK) {
    return unwritable(tar);
  }
  const json::object about = {
      {"format", format}, {"version", AIRLOCK_VERSION}, {"takenAt", to_rfc3339(wall_now())}};
  TRY(writer.add_bytes(first_member, json::serialize(about) + "\n"));
  return writer;
}

Result<std::vector<BackupWriter::Stretch>> BackupWriter::find_data(const Fd& file, uint64_t size) {
  std::vector<Stretch> data;
  for (off_t end = 0; static_cast<uint64_t>(end) < size;) {
    const off_t start = lseek(file.get(), end, SEEK_DATA);
    if (start < 0 && errno == ENXIO) break;
    end = start < 0 ? start : lseek(file.get(), start, SEEK_HOLE);
    if (end < 0) return fail_errno("find its holes");
    data.push_back({static_cast<uint64_t>(start), static_cast<uint64_t>(end - start)});
  }
  return data;
}

Result<void> BackupWriter::begin_member(const std::string& path, uint64_t size, mode_t mode,
                                        const std::vector<Stretch>& data) {
  const std::shared_ptr<archive_entry> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), S_IFREG | (mode & ACCESSPERMS));
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  archive_entry_set_mtime(entry.get(), unix_ms(wall_now()) / 1000, 0);
  for (const auto& [offset, length] : data) {
    archive_entry_sparse_add_entry(entry.get(), static_cast<la_int64_t>(offset),
                                   static_cast<la_int64_t>(length));
  }
  // With no stretch at all, it would count as having no holes.
  if (data.empty() && size > 0) archive_entry_sparse_add_entry(entry.get(), 0, 0);
  if (archive_write_header(tar_.get(), entry.get()) != ARCHIVE_OK) return unwritable(tar_.get());
  digest_.begin_member(path, size);
  return ok();
}

Result<void> BackupWriter::write(std::string_view bytes) {
  if (!bytes.empty() && archive_write_data(tar_.get(), bytes.data(), bytes.size()) < 0) {
    return unwritable(tar_.get());
  }
  return ok();
}

// libarchive wants to be given the holes, and then drops them.
Result<void> BackupWriter::skip(uint64_t length) {
  static const std::string zeros(piece_bytes, '\0');
  for (; length > piece_bytes; length -= piece_bytes) TRY(write(zeros));
  return write(std::string_view(zeros).substr(0, length));
}

Result<void> BackupWriter::add_bytes(const std::string& path, std::string_view bytes, mode_t mode) {
  TRY(begin_member(path, bytes.size(), mode, {{0, bytes.size()}}));
  digest_.add(0, bytes);
  return write(bytes);
}

Result<void> BackupWriter::add_file(const std::string& path, const Fd& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return fail_errno("examine {}", path);
  const auto data = find_data(file, status.st_size);
  if (!data) return wrap(data.error(), "read {}", path);
  TRY(begin_member(path, status.st_size, status.st_mode, *data));

  std::string buffer(piece_bytes, '\0');
  uint64_t at = 0;
  for (const auto& [offset, length] : *data) {
    TRY(skip(offset - at));
    for (at = offset; at < offset + length;) {
      const ssize_t got =
          pread(file.get(), buffer.data(), std::min(piece_bytes, offset + length - at),
                static_cast<off_t>(at));
      if (got < 0) return fail_errno("read {}", path);
      if (got == 0) return fail(Code::conflict, "{} changed while it was read", path);
      const std::string_view piece(buffer.data(), got);
      digest_.add(at, piece);
      TRY(write(piece));
      at += got;
    }
  }
  return skip(status.st_size - at);
}

Result<uint64_t> BackupWriter::finish() {
  TRY(add_bytes(last_member, digest_.finish()));
  if (archive_write_close(tar_.get()) != ARCHIVE_OK) return unwritable(tar_.get());
  return archive_filter_bytes(tar_.get(), -1);
}

Result<BackupReader::Member> BackupReader::read_head() {
  archive_entry* entry = nullptr;
  if (archive_read_next_header(tar_.get(), &entry) != ARCHIVE_OK) {
    return damaged(complaint_of(tar_.get()));
  }
  const char* name = archive_entry_pathname(entry);
  const std::string path = name == nullptr ? "" : name;
  if (archive_entry_filetype(entry) != AE_IFREG || !stays_inside(path)) {
    return damaged(fmt::format("\"{}\" does not belong in it", printable(path)));
  }
  return Member{path, archive_entry_mode(entry) & 0755,
                static_cast<uint64_t>(archive_entry_size(entry)), data_bytes_of(entry)};
}

template <class Take>
Result<void> BackupReader::read_data(const Member& member, Take take) {
  digest_.begin_member(member.path, member.size);
  for (;;) {
    const void* block = nullptr;
    size_t length = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(tar_.get(), &block, &length, &offset);
    if (status == ARCHIVE_EOF) return ok();
    if (status != ARCHIVE_OK) return damaged(complaint_of(tar_.get()));
    if (length == 0) continue;
    if (offset < 0 || offset + length > member.size) return damaged("a file is past its size");
    const std::string_view bytes(static_cast<const char*>(block), length);
    digest_.add(offset, bytes);
    TRY(take(offset, bytes));
  }
}

Result<BackupReader> BackupReader::open(int fd) {
  BackupReader reader({archive_read_new(), archive_read_free});
  archive* tar = reader.tar_.get();
  archive_read_support_filter_gzip(tar);
  archive_read_support_filter_xz(tar);
  archive_read_support_filter_zstd(tar);
  archive_read_support_format_tar(tar);
  const auto foreign = fail(Code::invalid_argument, "it is not a backup that Airlock has made");
  if (archive_read_open_fd(tar, fd, piece_bytes) != ARCHIVE_OK) return foreign;
  const auto first = reader.read_head();
  if (!first || first->path != first_member) return foreign;

  TRY_LET(text, reader.read_bytes(*first));
  const auto about = parse_json_object(text);
  if (!about) return damaged(about.error().message);
  Fields fields(*about);
  if (fields.integer("format") != format) {
    return fail(Code::unsupported, "it is in a later format, of Airlock {}: restore it with that",
                printable(fields.string("version").value_or("?"), 32));
  }
  reader.taken_at_ = printable(fields.string("takenAt").value_or(""), 32);
  return reader;
}

Result<std::optional<BackupReader::Member>> BackupReader::next() {
  TRY_LET(member, read_head());
  if (member.path != last_member) return std::move(member);
  const std::string found = digest_.finish();
  TRY_LET(stated, read_bytes(member));
  if (found != stated) return damaged("its contents are not those that were written");
  return std::nullopt;
}

Result<std::string> BackupReader::read_bytes(const Member& member) {
  if (member.size > max_member_in_memory) return damaged(printable(member.path) + " is too long");
  std::string whole(member.size, '\0');
  TRY(read_data(member, [&](off_t offset, std::string_view bytes) {
    std::ranges::copy(bytes, whole.begin() + offset);
    return ok();
  }));
  return whole;
}

Result<void> BackupReader::read_into(const Member& member, const Fd& file) {
  const auto path = printable(member.path);
  if (ftruncate(file.get(), static_cast<off_t>(member.size)) != 0)
    return fail_errno("write {}", path);
  return read_data(member, [&](off_t offset, std::string_view bytes) -> Result<void> {
    if (lseek(file.get(), offset, SEEK_SET) < 0) return fail_errno("write {}", path);
    if (auto put = write_all(file.get(), bytes); !put) return wrap(put.error(), "write {}", path);
    return ok();
  });
}

}  // namespace airlock::cli
