#pragma once

#include <map>
#include <mutex>

#include "database/sealing.h"

namespace airlock::vault {

using database::KeyHolder;

// A key that has outlived its time, or has been revoked, may still encrypt: that is how nothing is
// lost. It opens nothing.
enum class KeyUse { encrypt, open };

// The only place where unwrapped keys are kept. Any thread may call it.
class KeyCache final : public database::Sealer {
 public:
  void put(const KeyHolder& holder, std::string key, Deadline opens_until);
  // What a use is told once the key has lapsed. Code::forbidden makes it lapse at once.
  void explain(const KeyHolder& holder, Error refusal);
  void forget(const KeyHolder& holder);

  Result<std::string> key_of(const KeyHolder& holder, KeyUse use) const;

  Result<void> check_open(const KeyHolder& holder) const override;
  Result<std::string> seal(const KeyHolder& holder, std::string_view plain,
                           std::string_view context) const override;
  Result<std::string> unseal(const KeyHolder& holder, std::string_view sealed,
                             std::string_view context) const override;

 private:
  struct Entry {
    std::string key;
    Deadline opens_until;
    std::optional<Error> refusal;
  };

  mutable std::mutex mutex_;
  std::map<KeyHolder, Entry> entries_;
};

}  // namespace airlock::vault
