#include "vault/wrapping.h"

#include "base/cipher.h"
#include "database/accounts.h"
#include "database/database.h"

namespace airlock::vault {
namespace {

using database::Connection;
using database::KeyHolder;
using database::WrappedKey;

constexpr size_t max_key_name_bytes = 512;

// The name in the key file that cannot be disabled.
constexpr auto installation = "installation";

}  // namespace

Result<Wrapping::Target> Wrapping::target_of(const KeyHolder& holder, const std::string& key) {
  if (key == local_key) return Target{&file_, holder ? holder->str() : installation};
  const size_t colon = key.find(':');
  const auto service = services_.find(key.substr(0, colon));
  if (colon == std::string::npos || colon + 1 == key.size() || service == services_.end() ||
      printable(key, max_key_name_bytes) != key) {
    return fail(Code::invalid_argument, "a key is named local, aws:KEY or vault:MOUNT/KEY");
  }
  return Target{service->second.get(), key.substr(colon + 1)};
}

Task<Result<std::optional<WrappedKey>>> Wrapping::read(const KeyHolder& holder) {
  return database_->read(
      [holder](Connection& db) { return database::find_wrapped_key(db, holder); });
}

Task<Result<WrappedKey>> Wrapping::store(const KeyHolder& holder, Target target, std::string name,
                                         const std::string& plain, bool is_new) {
  const std::string scope = database::scope_of(holder);
  CO_TRY_LET(wrapped, co_await target.service->wrap(target.key, plain, scope));
  CO_TRY_LET(back, co_await target.service->unwrap(target.key, wrapped, scope));
  if (back != plain) co_return fail(Code::unavailable, "it does not unwrap what it has wrapped");
  const WrappedKey stored{std::move(wrapped), std::move(name)};
  co_return co_await database_->write([&](Connection& db) -> Result<WrappedKey> {
    // Another replica may have made one first.
    TRY_LET(present, database::find_wrapped_key(db, holder));
    if (present && is_new) return *present;
    TRY(database::write_wrapped_key(db, holder, stored));
    return stored;
  });
}

Task<Result<void>> Wrapping::set_locally_disabled(const ProjectId& project, bool disabled) {
  if (!is_shared_) {
    CO_TRY(co_await file_.set_disabled(project.str(), disabled));
    // `airlock migrate` has put the mark in the database too.
    if (disabled) co_return ok();
  }
  co_return co_await database_->write([project, disabled](Connection& db) {
    return database::set_key_disabled(db, project, disabled);
  });
}

// So that nothing is wrapped by a key file that is the wrong one.
Task<Result<void>> Wrapping::check_key_file() {
  CO_TRY_LET(stored, co_await read(std::nullopt));
  if (stored) co_return (co_await unwrap(std::nullopt, *stored)).map([](const auto&) {});
  CO_TRY_LET(in_use, co_await database_->read(&database::has_wrapped_keys));
  if (!in_use && !is_shared_) CO_TRY(co_await file_.make_if_missing());
  CO_TRY_LET(made, co_await store(std::nullopt, {&file_, installation}, std::string(local_key),
                                  random_bytes(cipher_key_bytes), true));
  co_return (co_await unwrap(std::nullopt, made)).map([](const auto&) {});
}

Task<Result<WrappedKey>> Wrapping::find(KeyHolder holder) {
  CO_TRY_LET(stored, co_await read(holder));
  if (stored) co_return *stored;
  const auto turn = co_await storing_.lock();
  CO_TRY(co_await check_key_file());
  CO_TRY_LET(made, co_await read(holder));
  if (made) co_return *made;
  CO_TRY_LET(target, target_of(holder, std::string(local_key)));
  co_return co_await store(holder, target, std::string(local_key), random_bytes(cipher_key_bytes),
                           true);
}

Task<Result<std::string>> Wrapping::unwrap(KeyHolder holder, WrappedKey stored) {
  if (stored.disabled) co_return fail(Code::forbidden, "it was disabled by `airlock kms`");
  CO_TRY_LET(target, target_of(holder, stored.wrapped_by));
  co_return co_await target.service->unwrap(target.key, stored.wrapped, database::scope_of(holder));
}

Task<Result<void>> Wrapping::rewrap(ProjectId project, std::string plain, std::string key) {
  CO_TRY_LET(target, target_of(project, key));
  const auto turn = co_await storing_.lock();
  if (key == local_key) CO_TRY(co_await check_key_file());
  CO_TRY(co_await store(project, target, key, plain));
  // The earlier form would open without the new key.
  co_return co_await database_->scrub();
}

Task<Result<void>> Wrapping::rotate_key_file() {
  const auto turn = co_await storing_.lock();
  CO_TRY(co_await check_key_file());
  if (!is_shared_) CO_TRY(co_await file_.add_key());
  CO_TRY_LET(projects, co_await database_->read(&database::list_projects));
  std::vector<KeyHolder> holders(1);
  for (const Project& project : projects) holders.emplace_back(project.id);
  for (const KeyHolder& holder : holders) {
    CO_TRY_LET(stored, co_await read(holder));
    if (!stored || stored->wrapped_by != local_key) continue;
    // Also of a project whose key is disabled, or it could never be enabled again.
    CO_TRY_LET(plain,
               co_await file_.unwrap(installation, stored->wrapped, database::scope_of(holder)));
    CO_TRY(co_await store(holder, {&file_, installation}, stored->wrapped_by, plain));
  }
  CO_TRY(co_await database_->scrub());
  co_return is_shared_ ? ok() : co_await file_.drop_older_keys();
}

}  // namespace airlock::vault
