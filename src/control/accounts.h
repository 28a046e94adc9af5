#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "control/options.h"
#include "model/account.h"
#include "model/quota.h"

namespace airlock::database {
class Database;
}

namespace airlock::vault {
class Keyring;
}

namespace airlock::control {

struct BootstrapKeys {
  std::string api_key;  // Of the project named "default".
  std::string admin_key;
};

struct QuotaReport {
  Quota quota;
  Usage used;
  int64_t stored_mib = 0;
};

struct IssuedKey {
  ApiKey record;
  std::string key;  // This is the only time that it is known.
};

// Organizations, projects and keys. A `project` argument is a name or an id, and one that does not
// exist is Code::not_found. The caller sees to it that only the administrator manages these.
class Accounts {
 public:
  Accounts(std::shared_ptr<database::Database> database, std::shared_ptr<vault::Keyring> keyring,
           Clock now);

  // Gives keys that work: those in `known` if they still do, or else fresh ones. Makes the default
  // organization and project if they are missing. It can be repeated, wherever it was cut short.
  Task<Result<BootstrapKeys>> bootstrap(BootstrapKeys known);

  // The same for replicas, which keep what is known in the database, so that all give the same.
  Task<Result<BootstrapKeys>> bootstrap_shared();

  // Code::unauthenticated if the key is empty, unknown or revoked.
  Task<Result<Caller>> authenticate(std::string key);

  // An organization is made with its first project. Code::already_exists if the name is taken.
  Task<Result<Project>> create_project(std::string name, std::optional<std::string> organization);
  Task<Result<std::vector<Project>>> list_projects();
  // For the sandboxes that it creates from now on. None: as the settings say.
  Task<Result<void>> set_durability(std::string project, std::optional<bool> durable);
  Task<Result<QuotaReport>> quota_of(std::string project);
  // What is running past it runs on.
  Task<Result<void>> set_quota(std::string project, Quota quota);
  // Revokes its keys and deletes its snapshots and secrets too. Code::conflict while it has
  // sandboxes.
  Task<Result<void>> delete_project(std::string project);

  // The name may be empty.
  Task<Result<IssuedKey>> create_key(std::string project, std::string name);
  Task<Result<std::vector<ApiKey>>> list_keys(std::optional<std::string> project);
  Task<Result<void>> revoke_key(ApiKeyId id);

 private:
  std::shared_ptr<database::Database> database_;
  std::shared_ptr<vault::Keyring> keyring_;
  Clock now_;
};

}  // namespace airlock::control
