#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::guest {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
};

// Those that are missing, down to `path`, become the owner's. The others stay as they are.
Result<void> make_folders(const std::string& path, Owner owner);

// Gives the tree to the owner, and `mode` to all in it but links.
Result<void> hand_over(const std::string& path, Owner owner, std::optional<mode_t> mode);

// Copies what a build left in /run, with its owners and modes, but for what only a running process
// gives a meaning: sockets, pipes and pid files.
Result<void> seed_run(const std::string& from, const std::string& to);

// By its spelling alone, as /app/ and /app/. do.
bool names_a_folder(std::string_view destination);

struct Copy {
  std::string source;       // In the archive.
  std::string destination;  // Absolute.
  bool into_folder = false;
  Owner owner;
  std::optional<mode_t> mode;
};

// A Dockerfile's COPY. What a folder holds is merged into the destination. A file becomes the
// destination, or goes into it if that is, or is to be, a folder. The archive is first unpacked at
// `stage`, on the same filesystem.
Result<void> copy_from_archive(int input, const std::string& stage, const Copy& copy);

}  // namespace airlock::guest
