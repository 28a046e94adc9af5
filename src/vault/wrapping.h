#pragma once

#include "base/condition.h"
#include "database/keys.h"
#include "vault/kms/key_file.h"

namespace airlock::database {
class Database;
}

namespace airlock::vault {

inline constexpr std::string_view local_key = "local";

// The stored form of keys: each is wrapped by the key file or by a key service. Errors are the
// Kms's. No two calls for one holder may overlap.
class Wrapping {
 public:
  Wrapping(std::shared_ptr<database::Database> database, std::string key_file, KeyServices services,
           bool is_shared)
      : database_(std::move(database)),
        file_(std::move(key_file)),
        services_(std::move(services)),
        is_shared_(is_shared) {}

  // Makes the key if it is missing, and the key file too while nothing has been wrapped.
  Task<Result<database::WrappedKey>> find(database::KeyHolder holder);
  Task<Result<std::string>> unwrap(database::KeyHolder holder, database::WrappedKey stored);

  // Stores `plain` wrapped by that key, once it has been seen to unwrap again.
  Task<Result<void>> rewrap(ProjectId project, std::string plain, std::string key);

  // Gives the key file a new key, rewraps what the old one wrapped, and drops that. If it is
  // shared, the operator adds and drops, and this only rewraps.
  Task<Result<void>> rotate_key_file();
  Task<Result<void>> set_locally_disabled(const ProjectId& project, bool disabled);

 private:
  struct Target {
    Kms* service;
    std::string key;
  };

  Result<Target> target_of(const database::KeyHolder& holder, const std::string& key);
  Task<Result<std::optional<database::WrappedKey>>> read(const database::KeyHolder& holder);
  Task<Result<database::WrappedKey>> store(const database::KeyHolder& holder, Target target,
                                           std::string name, const std::string& plain,
                                           bool is_new = false);
  Task<Result<void>> check_key_file();

  std::shared_ptr<database::Database> database_;
  KeyFile file_;
  KeyServices services_;
  bool is_shared_;  // Then the key file is never written.
  Mutex storing_;   // So that nothing is wrapped by a key that a rotation is about to drop.
};

}  // namespace airlock::vault
