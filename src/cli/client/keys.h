#pragma once

#include "cli/client/commands.h"

// `airlock kms`. A command about one project prints its key's state, and fails unless that is what
// was asked for.
namespace airlock::cli {

Result<int> list_keys(const Layout& layout, Format format);
Result<int> set_key(const Layout& layout, const std::string& project, const std::string& key,
                    Format format);
Result<int> rotate_key(const Layout& layout, const std::string& project, Format format);
Result<int> rotate_key_file(const Layout& layout);
// Waits until no readable copy of the project's data is left.
Result<int> revoke_key(const Layout& layout, const std::string& project, Format format);
Result<int> enable_key(const Layout& layout, const std::string& project, Format format);
Result<int> check_key(const Layout& layout, const std::string& project, Format format);

}  // namespace airlock::cli
