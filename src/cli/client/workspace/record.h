#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace airlock::cli {

// What a path holds.
struct Version {
  enum class Kind : char { file = 'f', program = 'x', link = 'l', other = 'o' };

  Kind kind = Kind::file;
  uint64_t size = 0;
  std::string digest;  // SHA-256 in hex. For a link, its target.

  bool is_file() const { return kind == Kind::file || kind == Kind::program; }
  bool operator==(const Version&) const = default;
};

// Where a workspace came from, and what both sides last agreed on. It decides where `apply` writes
// and what it may replace, so it stays on the user's machine.
struct Record {
  // `name` is the workspace's, which forks share. Each apply leaves variants of the copy's record.
  // This gives the first of those that exists, or else the copy's.
  static Result<Record> load(const std::string& name, const std::vector<std::string>& variants);
  Result<void> save(const std::string& name, const std::string& variant = {}) const;

  bool has_beneath(const std::string& path) const;

  std::string folder;
  std::map<std::string, Version> files;
};

// Private to the user. It is made if it is missing.
Result<std::string> folder_of_records();

}  // namespace airlock::cli
