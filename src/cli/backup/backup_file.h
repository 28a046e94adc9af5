#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"
#include "base/fd.h"
#include "base/result.h"

struct archive;

// A backup is a tar of plain files, whose first names the format and whose last is a digest of all
// the others. Both classes work on a pipe too, keep the holes of files, and block.
namespace airlock::cli {

// Where its members are. Those of the other folders are as in a data directory.
inline constexpr std::string_view settings_member = "airlock.toml";
inline constexpr std::string_view objects_folder = "objects/";
inline constexpr size_t max_member_in_memory = 256 << 20;

// Of the members' names, sizes and data, and of where the data lies between the holes.
class BackupDigest {
 public:
  void begin_member(std::string_view path, uint64_t size);
  void add(uint64_t offset, std::string_view bytes);
  std::string finish();

 private:
  Sha256 digest_;
  uint64_t end_ = 0;
};

class BackupWriter {
 public:
  // The descriptor must outlive it.
  static Result<BackupWriter> open(int fd);

  Result<void> add_bytes(const std::string& path, std::string_view bytes, mode_t mode = 0600);
  Result<void> add_file(const std::string& path, const Fd& file);
  // Gives the size of the whole. Without it, no reader takes the backup.
  Result<uint64_t> finish();

 private:
  struct Stretch {
    uint64_t offset = 0;
    uint64_t length = 0;
  };

  explicit BackupWriter(std::shared_ptr<archive> tar) : tar_(std::move(tar)) {}
  static Result<std::vector<Stretch>> find_data(const Fd& file, uint64_t size);
  Result<void> begin_member(const std::string& path, uint64_t size, mode_t mode,
                            const std::vector<Stretch>& data);
  Result<void> write(std::string_view bytes);
  Result<void> skip(uint64_t length);

  std::shared_ptr<archive> tar_;
  BackupDigest digest_;
};

class BackupReader {
 public:
  struct Member {
    std::string path;  // Relative, with no "..".
    mode_t mode = 0;
    uint64_t size = 0;
    uint64_t data_bytes = 0;  // Without its holes.
  };

  // It may be compressed with zstd, gzip or xz. The descriptor must outlive it.
  static Result<BackupReader> open(int fd);

  const std::string& taken_at() const { return taken_at_; }

  // Nothing at the end, and only if the whole was sound.
  Result<std::optional<Member>> next();
  // Read each member with one of these.
  Result<std::string> read_bytes(const Member& member);
  Result<void> read_into(const Member& member, const Fd& file);

 private:
  explicit BackupReader(std::shared_ptr<archive> tar) : tar_(std::move(tar)) {}
  Result<Member> read_head();
  template <class Take>
  Result<void> read_data(const Member& member, Take take);

  std::shared_ptr<archive> tar_;
  BackupDigest digest_;
  std::string taken_at_;
};

}  // namespace airlock::cli
