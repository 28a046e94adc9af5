#pragma once

#include "cli/client/workspace/changes.h"

namespace airlock::cli {

struct Applied {
  std::vector<const Change*> done;
  std::vector<Refused> left;
};

// Makes each change where the user's folder is still as the record has it, and has the record say
// so. It goes on past one that it cannot make.
Applied apply_changes(const Changes& changes, const LocalFolder& top, Record& record);

}  // namespace airlock::cli
