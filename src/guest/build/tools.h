#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace airlock::guest {

// What a template's build does to a disk, besides its RUN steps. The host runs init's own program
// for these, so that an image needs no tool of its own. Archives come on standard input.
//
//   layer                   applies a layer of an image
//   provision               adds what every sandbox needs: `user`, bash, and the TLS roots that are
//                           its input, if the image has none
//   uncover-run             has /run be the disk's own until the next boot
//   user NAME               adds the account, if it is missing
//   folder PATH OWNER       makes the folder, if it is missing
//   copy SOURCE DESTINATION USER FOLDER OWNER MODE
Result<void> run_build_tool(const std::vector<std::string>& arguments);

}  // namespace airlock::guest
