#pragma once

#include <map>
#include <string>

#include "api/api.h"
#include "control/accounts.h"
#include "control/sandboxes.h"

namespace airlock::api {

// A call that waits on a guest learns of the sandbox's end from the channel. This tells those that
// wait on their client instead, at the cost of one look-up per sandbox however many they are.
class EndWatch {
 public:
  explicit EndWatch(control::Sandboxes& sandboxes) : sandboxes_(sandboxes) {}

  // Gives Code::gone once the sandbox has ended, or the VM that it had has.
  // A VM that ends while `openings` is above 0 does not count: that call waits for the next.
  Task<Error> until_ended(SandboxId id, const size_t* openings = nullptr);

 private:
  struct Watched {
    size_t waiters = 0;
    Deadline next_look;
    std::optional<Result<Sandbox>> latest;
  };

  control::Sandboxes& sandboxes_;
  std::map<SandboxId, Watched> watched_;
};

// What every request shares.
struct Services {
  control::Accounts& accounts;
  control::Sandboxes& sandboxes;
  control::Checkpoints& checkpoints;
  control::Networks& networks;
  control::Templates& templates;
  control::Builds& builds;
  control::Secrets& secrets;
  control::Companions& companions;
  control::Keys& keys;
  control::Nodes& nodes;
  std::string domain;
  EndWatch end_watch;
  Hooks hooks;
};

inline bool means_no_sandbox(const Error& error) {
  return error.code == Code::gone || error.code == Code::not_found;
}

}  // namespace airlock::api
