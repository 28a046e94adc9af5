#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::guest {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;
};

// The guest's users and groups. A static program cannot use getpwnam().
class Accounts {
 public:
  // Blocks. A file that is missing counts as empty.
  static Result<Accounts> load();

  // From the text of /etc/passwd and /etc/group. There is always a root.
  Accounts(std::string_view passwd, std::string_view group);

  // As an image names one: a name or a number, perhaps with ":GROUP".
  Result<User> find(std::string_view name) const;
  // Any number will do.
  Result<gid_t> find_group(std::string_view name) const;
  std::vector<gid_t> groups_of(const User& user) const;

  // The lowest from 1000 that no user and no group has.
  uid_t unused_id() const;

  // The number itself, if it has no name.
  std::string user_name(uid_t uid) const;
  std::string group_name(gid_t gid) const;

 private:
  struct Group {
    std::string name;
    gid_t gid = 0;
    std::string members;
  };

  std::vector<User> users_;
  std::vector<Group> groups_;
};

}  // namespace airlock::guest
