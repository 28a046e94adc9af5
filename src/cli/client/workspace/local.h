#pragma once

#include <optional>
#include <string>

#include "cli/client/local_folder.h"
#include "cli/client/workspace/gitignore.h"
#include "cli/client/workspace/record.h"

// Reading the user's side of a workspace. No link in it is ever followed.
namespace airlock::cli {

std::string beneath_or_top(const std::string& folder, const std::string& name);
std::string name_in(const std::string& path);

// Nothing if the name is not there.
Result<std::optional<Version>> version_in(const LocalFolder& folder, const std::string& name);
Result<std::string> read_in(const LocalFolder& folder, const std::string& name, size_t limit);

// Whether Git would take the folder for a repository's own, whatever its name.
bool is_git_data(const LocalFolder& folder);

enum class Missing { left, made };

// The folder that holds `path`. Nothing if a name on the way is not a folder, unless it can be
// made. Code::forbidden if the way leads through Git's own data.
Result<std::optional<LocalFolder>> folder_holding(const LocalFolder& top, const std::string& path,
                                                  Missing missing = Missing::left);

// So that under sudo the user's folder does not fill with what only root can change.
void give_to_owner(const LocalFolder& folder, const std::string& name);

// What holds at the top of a workspace before its own .gitignore: the user's rules, the
// repository's, and those of the folders between. `top` is absolute.
Result<GitIgnore> rules_around(const std::string& top);
Result<void> add_rules_of(const LocalFolder& folder, GitIgnore& rules);

}  // namespace airlock::cli
