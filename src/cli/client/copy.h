#pragma once

#include "cli/client/guest_files.h"

namespace airlock::cli {

// One side of `airlock cp`: ID:PATH, or a path on this host.
struct Location {
  static Location parse(std::string_view text);

  std::optional<std::string> sandbox;
  std::string path;
};

// As `cp -r` does: into the destination if that is a folder, and otherwise to it.
Task<Result<void>> copy_in(GuestFiles& guest, std::string source, std::string destination);
Task<Result<void>> copy_out(GuestFiles& guest, std::string source, std::string destination);

}  // namespace airlock::cli
