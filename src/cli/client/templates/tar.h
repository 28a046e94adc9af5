#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

struct archive;

// Tar files, written and read as streams. Nothing is ever unpacked.
namespace airlock::cli {

inline constexpr uint64_t max_upload_bytes = 16 * GiB;

// Bytes for the server, and the name that it keeps them under.
class Payload {
 public:
  virtual ~Payload() = default;

  // Valid until the next call; empty at the end.
  virtual Result<std::string_view> next() = 0;

  // In hex. It may be asked for once, after the end.
  virtual std::string hash() = 0;
};

// Reads it to its end.
Result<std::string> hash_of(Payload& payload);

struct TreeEntry {
  mode_t mode = 0;  // With its type: a file, a folder or a link.
  uint64_t size = 0;
  int64_t modified = 0;
  std::string local_path;  // Empty for a file whose contents are `text`.
  std::string text;        // Or a link's target.
};

// By path within the tar.
using FileTree = std::map<std::string, TreeEntry>;

// A tar of the tree, which must outlive it. Its hash covers names, modes and contents, not times.
std::unique_ptr<Payload> pack(const FileTree& tree);

// A tar file, which may be compressed, member by member.
class TarReader {
 public:
  struct Member {
    std::string path;
    uint64_t size = 0;
    std::optional<std::string> link;  // From the top of the tar.
  };

  static Result<TarReader> open(const std::string& path);

  // Nothing at the end.
  Result<std::optional<Member>> next_member();

  // The bytes of that member, whose hash is their SHA-256. It keeps the file open.
  std::unique_ptr<Payload> contents() const;

 private:
  explicit TarReader(std::shared_ptr<archive> tar) : tar_(std::move(tar)) {}

  std::shared_ptr<archive> tar_;
};

}  // namespace airlock::cli
