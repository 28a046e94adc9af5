#pragma once

#include <memory>

#include "base/json.h"
#include "base/task.h"
#include "control/options.h"
#include "model/account.h"
#include "model/secrets/grants.h"
#include "model/secrets/log.h"
#include "model/secrets/names.h"

namespace airlock::database {
class Connection;
class Database;
}  // namespace airlock::database

namespace airlock::control {

class Networks;

// With neither, the caller's project. Only the administrator names an organization.
struct SecretPlace {
  std::optional<std::string> organization;
  std::optional<SandboxId> sandbox;
};

struct SetSecret {
  enum class Mode { create, update, either };

  SecretPlace place;
  std::string name;  // For an update, its id will do.
  std::string value;
  Mode mode = Mode::either;  // With `either`, a new one must have hosts.
  json::object terms;        // Those that it leaves out stay as they were.
  std::optional<Metadata> metadata;
  bool has_alias = false;
};

struct SecretPage {
  std::vector<Secret> secrets;  // Newest first.
  std::string next_token;
};

// What callers do with secrets. No call gives a value back but release_for_fill(). A change is
// logged, durable, and holds for open connections by the time that its call returns.
class Secrets {
 public:
  Secrets(std::shared_ptr<database::Database> database, std::shared_ptr<Networks> networks,
          Clock now)
      : database_(std::move(database)), networks_(std::move(networks)), now_(std::move(now)) {}

  Task<Result<Secret>> set(Caller caller, SetSecret request);
  Task<Result<void>> remove(Caller caller, SecretPlace place, std::string id_or_name);
  Task<Result<Secret>> get(Caller caller, SecretPlace place, std::string id_or_name);

  // Those of the place and of the scopes around it, by name and narrowest first.
  Task<Result<std::vector<Secret>>> list_visible(Caller caller, SecretPlace place);
  Task<Result<SecretPage>> list_own(ProjectId project, size_t limit, std::string token);

  Task<Result<std::vector<Attachment>>> attachments_of(ProjectId project, SandboxId id);
  Task<Result<void>> replace_attachments(Caller caller, SandboxId id, std::vector<Attachment> all);
  // One sentence for each secret that the sandbox asks for and could never use.
  Task<Result<std::vector<std::string>>> warnings_for(SandboxId id);

  // The password, or the present code, for a field in the sandbox's browser. The use or the refusal
  // has been logged. Code::not_found if the sandbox has no such secret, Code::forbidden if it is
  // not for that origin or field, and Code::exhausted past a rate limit.
  Task<Result<std::string>> release_for_fill(Caller caller, SandboxId owner, std::string name,
                                             std::string origin, Field field);

  Task<Result<std::vector<SecretEvent>>> read_log(SecretEventQuery query);

 private:
  Task<Result<void>> enforce(const SecretOwner& owner);
  Task<void> log_refusal(std::string action, Caller caller, SecretPlace place,
                         std::string id_or_name, Error error);

  std::shared_ptr<database::Database> database_;
  std::shared_ptr<Networks> networks_;
  Clock now_;
};

// Gives the sandbox exactly these, and logs the difference. One that is new must name a secret.
Result<void> take_on_attachments(database::Connection& db, const Sandbox& sandbox,
                                 const std::vector<Attachment>& all, const std::string& who,
                                 WallTime now);

}  // namespace airlock::control
