#pragma once

#include <functional>

#include "model/archive.h"
#include "vault/key_cache.h"
#include "vault/wrapping.h"

namespace airlock::vault {

// `locking` is revoked, while the node may still have readable data.
enum class KeyState { active, unreachable, locking, revoked };

struct KeyStatus {
  std::string key;
  KeyState state = KeyState::unreachable;
  std::optional<WallTime> confirmed_at;
  std::string trouble;
};

struct KeyringOptions {
  std::string key_file;
  KeyServices services;
  Duration lifetime;
  std::function<WallTime()> now;
  bool is_shared = false;  // With other replicas, each of which has its own copy of the key file.
};

// Keeps the keys of the installation and of all projects unwrapped, for as long as whatever wraps
// them keeps agreeing. It records a revocation; control/secrets/lockdown.h acts on it.
class Keyring : public std::enable_shared_from_this<Keyring> {
 public:
  // The database seals with these keys from now on.
  Keyring(std::shared_ptr<database::Database> database, KeyringOptions options);

  // Takes up new projects and lets go of deleted ones. It waits a while for the new ones' keys.
  Task<Result<void>> follow_projects();
  // The same, if another replica may have made that project, or with none any.
  Task<Result<void>> follow(KeyHolder project);
  // Starts the checks that are due, and waits for none.
  void tick(const Executor& executor);
  // Ticks at least so often, until it is stopped or nobody has it.
  static Task<void> keep_fresh(std::weak_ptr<Keyring> keyring, Duration every);
  Task<void> stop();

  Result<ArchiveKeys> keys_of(const ProjectId& project, KeyUse use) const;
  Result<void> refuse_if_revoked(const ProjectId& project) const;
  KeyStatus status_of(const ProjectId& project) const;

  // Asks now. What comes of it is in the status.
  Task<void> check(ProjectId project);
  // By another key, or with none by the newest version of the same. The present one must agree.
  Task<Result<void>> rewrap(ProjectId project, std::optional<std::string> key);
  // For a key that the key file wraps.
  Task<Result<void>> set_disabled(ProjectId project, bool disabled);
  Task<Result<void>> rotate_key_file() { return wrapping_.rotate_key_file(); }

  // Each with a number that no other revocation has.
  std::map<ProjectId, uint64_t> revocations() const;
  // Success forgets the key. Neither counts once that revocation is over.
  void report_lockdown(const ProjectId& project, uint64_t revocation, const Result<void>& outcome);

 private:
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;

  static Task<void> check_in_background(std::shared_ptr<Keyring> self, EntryPtr entry);
  Task<void> until_stopped();
  Task<Result<std::string>> confirm(Entry& entry);
  Task<Result<void>> record(Entry& entry, bool is_revoked);
  EntryPtr find(const KeyHolder& holder) const;

  std::shared_ptr<database::Database> database_;
  KeyringOptions options_;
  std::shared_ptr<KeyCache> cache_ = std::make_shared<KeyCache>();
  Wrapping wrapping_;

  std::map<KeyHolder, EntryPtr> entries_;
  Mutex following_;
  uint64_t last_revocation_ = 0;
  size_t checking_ = 0;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::vault
