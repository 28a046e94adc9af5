#pragma once

#include "cli/client/sandbox.h"
#include "cli/client/templates/tar.h"
#include "cli/client/workspace/record.h"

namespace airlock::cli {

// What of a folder goes into a sandbox.
struct Survey {
  static Result<Survey> of(const std::string& folder);

  FileTree tree;
  Record record;
  std::vector<std::string> notes;  // On what is left out, and is not ignored.
};

// Makes a sandbox, with a copy of the folder if the options name one. The copy is `user`'s, or the
// template's user's.
Task<Result<RemoteSandbox>> create_with_workspace(Remote server, SandboxOptions options,
                                                  std::string user = {});

}  // namespace airlock::cli
