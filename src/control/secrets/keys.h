#pragma once

#include "base/task.h"
#include "model/account.h"

namespace airlock::control {

struct Parts;

struct ProjectKey {
  std::string project;
  std::string key;
  std::string state;  // active, unreachable, locking or revoked
  std::optional<WallTime> confirmed_at;
  std::string trouble;
};

// What the administrator does with the keys of projects. `project` is a name or an id.
class Keys {
 public:
  explicit Keys(const Parts& parts) : parts_(parts) {}

  Task<Result<std::vector<ProjectKey>>> list();
  Task<Result<ProjectKey>> check(std::string project);

  // By another key, or with none by the newest version of the same. No data is rewritten.
  Task<Result<ProjectKey>> rewrap(Caller caller, std::string project,
                                  std::optional<std::string> key);
  Task<Result<void>> rotate_key_file(Caller caller);

  // Code::conflict unless the key file wraps it. The lockdown goes on in the background.
  Task<Result<ProjectKey>> set_revoked(std::string project, bool revoked);

 private:
  Task<Result<Project>> find(const std::string& project) const;
  ProjectKey describe(const Project& project) const;

  const Parts& parts_;
};

}  // namespace airlock::control
