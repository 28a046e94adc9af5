#pragma once

#include <string>

#include "guest/accounts.h"

// Changes to folders, which are on the disk when they return. All of this blocks.
namespace airlock::guest {

// The path itself, or else the closest folder above it that exists.
std::string nearest_existing(std::string path);

Result<void> sync_folder(const std::string& folder);

// Makes whatever is missing of the folder and its parents.
Result<void> make_folders(const std::string& folder, const User& owner);

// The same, but Code::already_exists if the folder is there.
Result<void> make_new_folder(const std::string& folder, const User& owner);

Result<void> move_path(const std::string& from, const std::string& to, const User& owner);

}  // namespace airlock::guest
