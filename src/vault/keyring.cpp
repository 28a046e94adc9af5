#include "vault/keyring.h"

#include <algorithm>

#include "base/log.h"
#include "database/accounts.h"
#include "database/database.h"
#include "database/secret_uses.h"

namespace airlock::vault {
namespace {

using database::Connection;

constexpr size_t max_checks_at_once = 64;
constexpr Duration wait_for_new_keys = 15s;
// After any answer but yes, so that what was held up soon goes on.
constexpr Duration ask_again_within = 10s;

Error revoked_error(std::string_view key) {
  return {Code::forbidden, fmt::format("the project's key ({}) has been revoked, and nothing of "
                                       "the project can be opened until it is enabled again",
                                       key)};
}

}  // namespace

struct Keyring::Entry {
  KeyHolder holder;
  std::string key = std::string(local_key);
  Deadline next_check = Deadline::min();
  bool is_checking = false;
  bool was_checked = false;
  std::optional<WallTime> confirmed_at;
  std::string trouble;

  uint64_t revocation = 0;  // While the database says that it is revoked.
  bool is_locked = false;
  std::string lockdown_trouble;
  Mutex turn;
};

Keyring::Keyring(std::shared_ptr<database::Database> database, KeyringOptions options)
    : database_(std::move(database)),
      options_(std::move(options)),
      wrapping_(database_, options_.key_file, options_.services, options_.is_shared) {
  database_->seal_with(cache_);
}

Keyring::EntryPtr Keyring::find(const KeyHolder& holder) const {
  const auto found = entries_.find(holder);
  return found == entries_.end() ? nullptr : found->second;
}

Task<Result<void>> Keyring::follow_projects() {
  const Executor executor = co_await this_executor;
  auto turn = co_await following_.lock();
  CO_TRY_LET(revoked, co_await database_->read(&database::list_revoked_projects));
  CO_TRY_LET(projects, co_await database_->read(&database::list_projects));
  std::vector<KeyHolder> holders(1);
  for (const Project& project : projects) holders.emplace_back(project.id);

  auto earlier = std::exchange(entries_, {});
  for (const KeyHolder& holder : holders) {
    const bool is_revoked = std::ranges::count(revoked, holder) > 0;
    if (const auto known = entries_.insert(earlier.extract(holder)); known.inserted) {
      // Another replica has heard first.
      Entry& entry = *known.position->second;
      if (options_.is_shared && is_revoked != (entry.revocation != 0))
        entry.next_check = Deadline::min();
      continue;
    }
    const auto entry = entries_[holder] = std::make_shared<Entry>();
    entry->holder = holder;
    if (is_revoked) entry->revocation = ++last_revocation_;
  }
  for (const auto& [holder, entry] : earlier) cache_->forget(holder);
  turn.reset();

  const auto is_new = [](const auto& each) { return !each.second->was_checked; };
  const Deadline deadline = patient_deadline(wait_for_new_keys);
  while (!stopped_ && std::ranges::any_of(entries_, is_new)) {
    tick(executor);
    if (!co_await changed_.wait_until(deadline)) break;
  }
  co_return ok();
}

Task<Result<void>> Keyring::follow(KeyHolder project) {
  const auto entry = project ? find(project) : nullptr;
  if (!options_.is_shared || (entry && entry->was_checked)) co_return ok();
  co_return co_await follow_projects();
}

void Keyring::tick(const Executor& executor) {
  for (const auto& [holder, entry] : entries_) {
    if (stopped_ || checking_ >= max_checks_at_once) return;
    if (entry->is_checking || steady_now() < entry->next_check) continue;
    entry->is_checking = true;
    ++checking_;
    spawn(executor, check_in_background(shared_from_this(), entry));
  }
}

Task<void> Keyring::keep_fresh(std::weak_ptr<Keyring> keyring, Duration every) {
  const Executor executor = co_await this_executor;
  for (;; co_await sleep_for(every)) {
    const auto self = keyring.lock();
    if (!self || self->stopped_) co_return;
    self->tick(executor);
    // So that even a short lifetime has its three checks.
    every = std::min(every, std::max<Duration>(self->options_.lifetime / 6, 1ms));
  }
}

Task<void> Keyring::check_in_background(std::shared_ptr<Keyring> self, EntryPtr entry) {
  const OnExit leave([&] {
    entry->is_checking = false;
    entry->was_checked = true;
    --self->checking_;
    self->changed_.notify_all();
  });
  const auto turn = co_await entry->turn.lock();
  std::ignore = co_await unless(self->until_stopped(), self->confirm(*entry));
}

Task<void> Keyring::until_stopped() {
  while (!stopped_) co_await changed_.wait();
}

Task<void> Keyring::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (checking_ > 0) co_await changed_.wait();
}

Task<Result<void>> Keyring::record(Entry& entry, bool is_revoked) {
  if (!entry.holder || is_revoked == (entry.revocation != 0)) co_return ok();
  const ProjectId project = *entry.holder;
  const SecretEvent event{.at = options_.now(),
                          .action = is_revoked ? "key-revoked" : "key-enabled",
                          .who = entry.key == local_key ? "administrator" : "key service",
                          .project = project.str(),
                          .secret = entry.key};
  CO_TRY(co_await database_->write([&](Connection& db) -> Result<void> {
    TRY_LET(revoked, database::list_revoked_projects(db));
    if (is_revoked == (std::ranges::count(revoked, project) > 0)) return ok();
    TRY(is_revoked ? database::record_revoked(db, project, event.at)
                   : database::record_enabled(db, project, event.at));
    return database::add_to_secret_log(db, event);
  }));
  log::warn("the key of project {} is {}", project.str(), is_revoked ? "revoked" : "enabled again");
  entry.revocation = is_revoked ? ++last_revocation_ : 0;
  entry.is_locked = false;
  entry.lockdown_trouble.clear();
  co_return ok();
}

// The caller has the entry's turn.
Task<Result<std::string>> Keyring::confirm(Entry& entry) {
  const Deadline asked_at = steady_now();
  // Two checks in a row can fail before the key lapses.
  const Duration interval = options_.lifetime / 3;
  entry.next_check = asked_at + std::min(interval, ask_again_within);

  const auto stored = co_await wrapping_.find(entry.holder);
  Result<std::string> key = stored.map([](const auto&) { return std::string(); });
  if (stored) {
    entry.key = stored->wrapped_by;
    key = co_await wrapping_.unwrap(entry.holder, *stored);
  }
  if (key) {
    if (auto recorded = co_await record(entry, false); !recorded) key = Failure(recorded.error());
  }
  if (key) {
    if (find(entry.holder)) cache_->put(entry.holder, *key, asked_at + options_.lifetime);
    entry.next_check = asked_at + interval;
    entry.confirmed_at = options_.now();
    entry.trouble.clear();
    co_return key;
  }

  const bool says_revoked = stored && key.error().code == Code::forbidden;
  if (std::exchange(entry.trouble, key.error().message) != entry.trouble) {
    log::warn("unwrap the key of the {}: {}", database::scope_of(entry.holder), entry.trouble);
  }
  const Error refusal =
      says_revoked || entry.revocation != 0
          ? revoked_error(entry.key)
          : Error{Code::unavailable, fmt::format("the project's key ({}) is out of reach: {}",
                                                 entry.key, entry.trouble)};
  cache_->explain(entry.holder, refusal);
  if (says_revoked) CO_TRY(co_await record(entry, true));
  co_return Failure(refusal);
}

Task<void> Keyring::check(ProjectId project) {
  for (const EntryPtr& entry : {find(std::nullopt), find(project)}) {
    if (!entry) continue;
    const auto turn = co_await entry->turn.lock();
    std::ignore = co_await confirm(*entry);
  }
}

Task<Result<void>> Keyring::rewrap(ProjectId project, std::optional<std::string> key) {
  const auto entry = find(project);
  if (!entry) co_return fail(Code::not_found, "the project has been deleted");
  const auto turn = co_await entry->turn.lock();
  CO_TRY_LET(plain, co_await confirm(*entry));
  const std::string name = key.value_or(entry->key);
  if (auto done = co_await wrapping_.rewrap(project, plain, name); !done) {
    co_return wrap(done.error(), "wrap the project's key with {}", printable(name, 128));
  }
  entry->key = name;
  co_return ok();
}

Task<Result<void>> Keyring::set_disabled(ProjectId project, bool disabled) {
  const auto entry = find(project);
  if (!entry) co_return fail(Code::not_found, "the project has been deleted");
  const auto turn = co_await entry->turn.lock();
  CO_TRY_LET(stored, co_await wrapping_.find(project));
  if (stored.wrapped_by != local_key) {
    co_return fail(Code::conflict, "the project's key is {}: {} it in that key service",
                   stored.wrapped_by, disabled ? "disable" : "enable");
  }
  CO_TRY(co_await wrapping_.set_locally_disabled(project, disabled));
  const auto key = co_await confirm(*entry);
  if (!key && (entry->revocation != 0) != disabled) {
    co_return fail(Code::unavailable, "{}", entry->trouble);
  }
  co_return ok();
}

Result<ArchiveKeys> Keyring::keys_of(const ProjectId& project, KeyUse use) const {
  TRY_LET(own, cache_->key_of(project, use));
  TRY_LET(installation, cache_->key_of(std::nullopt, use));
  return ArchiveKeys{installation, own};
}

Result<void> Keyring::refuse_if_revoked(const ProjectId& project) const {
  const auto entry = find(project);
  if (!entry || entry->revocation == 0) return ok();
  return Failure(revoked_error(entry->key));
}

KeyStatus Keyring::status_of(const ProjectId& project) const {
  const auto entry = find(project);
  if (!entry) return {};
  KeyStatus status{entry->key, KeyState::unreachable, entry->confirmed_at, entry->trouble};
  if (entry->revocation != 0) {
    status.state = entry->is_locked ? KeyState::revoked : KeyState::locking;
    status.trouble = entry->lockdown_trouble;
  } else if (entry->trouble.empty() && cache_->check_open(project)) {
    status.state = KeyState::active;
  }
  return status;
}

std::map<ProjectId, uint64_t> Keyring::revocations() const {
  std::map<ProjectId, uint64_t> all;
  for (const auto& [holder, entry] : entries_) {
    if (holder && entry->revocation != 0) all.emplace(*holder, entry->revocation);
  }
  return all;
}

void Keyring::report_lockdown(const ProjectId& project, uint64_t revocation,
                              const Result<void>& outcome) {
  const auto entry = find(project);
  if (!entry || entry->revocation != revocation) return;
  const std::string trouble =
      outcome ? "" : "readable data is kept on the node: " + outcome.error().message;
  if (std::exchange(entry->lockdown_trouble, trouble) != trouble && !outcome) {
    log::error("the key of project {} is revoked, but {}", project.str(), trouble);
  }
  entry->is_locked = outcome.has_value();
  if (outcome) cache_->forget(project);
}

}  // namespace airlock::vault
