#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/client/guest_files.h"
#include "cli/client/local_folder.h"
#include "cli/client/workspace/record.h"

namespace airlock::cli {

struct Change {
  enum class State {
    ready,
    conflict,  // The user's file has changed too.
    present,   // The user's file is so already.
  };

  std::string path;
  std::optional<Version> before;  // By the record.
  std::optional<Version> after;   // By the bytes that came, whatever the guest said of them.
  std::optional<Version> here;
  uint64_t offset = 0;      // Of a file's contents, in the spool.
  bool is_private = false;  // Only its owner has any right to it in the guest.
  State state = State::ready;
};

struct Refused {
  std::string path;
  std::string why;
};

// How a guest's workspace differs from the record. It is fetched once, and what is judged, shown
// and written is that copy.
struct Changes {
  // With `only`, just those paths and what is beneath them.
  static Task<Result<Changes>> fetch(GuestFiles& guest, const Record& record,
                                     const LocalFolder& top, std::vector<std::string> only);

  // Up to `length` bytes of the file's new contents.
  Result<std::string> read(const Change& change, uint64_t from, size_t length) const;

  // Names all that `apply` would write, whatever the state of the user's folder.
  std::string fingerprint() const;

  std::vector<Change> list;  // By path.
  std::vector<Refused> refused;
  std::set<std::string> folders;  // That the guest has.
  Fd spool;
};

}  // namespace airlock::cli
