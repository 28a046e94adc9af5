#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "channel/guest.pb.h"
#include "guest/accounts.h"

namespace airlock::guest {

// Replaced and never changed, so that work off the loop can hold on to it.
using Identity = std::shared_ptr<const pb::Identity>;

// The user on whose behalf a call is made. We stay root: the user only says where paths start, and
// owns what is created.
struct Caller {
  // Blocks. An empty name is the default user.
  static Result<Caller> find(const pb::Identity& identity, std::string_view name);

  // An absolute path with no ".", ".." or doubled slash. Links are not looked at.
  Result<std::string> resolve(std::string_view path) const;

  Accounts accounts;
  User user;
  std::string default_folder;
};

// What a file call is about.
struct Target {
  // Blocks.
  static Result<Target> find(const pb::Identity& identity, const pb::Path& path);

  Caller caller;
  std::string path;
};

std::string join_path(std::string_view folder, std::string_view name);

}  // namespace airlock::guest
