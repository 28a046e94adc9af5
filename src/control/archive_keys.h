#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/condition.h"
#include "database/database.h"
#include "storage/archive/format.h"

namespace airlock::control {

// The keys of the projects and of the installation. Each is made when it is first needed, and kept
// in the database, wrapped by the key in a file.
class Keyring {
 public:
  Keyring(std::shared_ptr<database::Database> database, std::string key_file)
      : database_(std::move(database)), key_file_(std::move(key_file)) {}

  // Fails if the database has keys that the file cannot unwrap.
  Task<Result<void>> check();

  // With no project, those of a built-in template.
  Task<Result<storage::ArchiveKeys>> keys_of(std::optional<ProjectId> project);

 private:
  Task<Result<std::string>> key_of(std::string owner);

  std::shared_ptr<database::Database> database_;
  std::string key_file_;
  std::map<std::string, std::string> unwrapped_;
  Mutex unwrapping_;
};

}  // namespace airlock::control
