#pragma once

#include <vector>

#include "vault/kms/kms.h"

namespace airlock::vault {

// Wraps with the first key of a file that has one to a line, and unwraps with any of them. Every
// name shares those, and can be disabled by itself.
class KeyFile final : public Kms {
 public:
  explicit KeyFile(std::string path) : path_(std::move(path)) {}

  Task<Result<std::string>> wrap(std::string key, std::string plain, std::string context) override;
  Task<Result<std::string>> unwrap(std::string key, std::string wrapped,
                                   std::string context) override;

  Task<Result<void>> make_if_missing();
  Task<Result<void>> set_disabled(std::string key, bool disabled);

  // To rotate: add a key, wrap everything again, then drop the older ones.
  Task<Result<void>> add_key();
  Task<Result<void>> drop_older_keys();

 private:
  Result<std::vector<std::string>> read() const;
  Result<std::vector<std::string>> read_for(const std::string& key) const;
  Result<void> write(const std::vector<std::string>& keys) const;
  std::string marker_of(const std::string& key) const { return path_ + ".disabled." + key; }

  std::string path_;
};

}  // namespace airlock::vault
