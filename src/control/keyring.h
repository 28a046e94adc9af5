#pragma once

#include <memory>
#include <string>

#include "base/condition.h"
#include "database/database.h"
#include "model/archive.h"

namespace airlock::control {

// The keys of projects and of the installation. The database has them wrapped by the key file's.
class Keyring {
 public:
  Keyring(std::shared_ptr<database::Database> database, std::string key_file)
      : database_(std::move(database)), key_file_(std::move(key_file)) {}

  // Makes those that are missing, and the file too while nothing has been wrapped.
  Task<Result<ArchiveKeys>> keys_of(ProjectId project);

 private:
  Task<Result<std::string>> read_master();
  Task<Result<std::string>> unwrap(const std::string& master, const std::string& scope);

  std::shared_ptr<database::Database> database_;
  std::string key_file_;
  Mutex turn_;
};

}  // namespace airlock::control
