#include "vault/key_cache.h"

#include <cstring>

#include "base/cipher.h"
#include "base/digest.h"
#include "net/encoding.h"

namespace airlock::vault {
namespace {

// The object store derives others from the same key.
std::string database_key(std::string_view key) { return hmac_sha256(key, "database"); }

}  // namespace

void KeyCache::put(const KeyHolder& holder, std::string key, Deadline opens_until) {
  const std::scoped_lock lock(mutex_);
  entries_[holder] = {std::move(key), opens_until};
}

void KeyCache::explain(const KeyHolder& holder, Error refusal) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[holder];
  if (refusal.code == Code::forbidden) entry.opens_until = Deadline::min();
  entry.refusal = std::move(refusal);
}

void KeyCache::forget(const KeyHolder& holder) {
  const std::scoped_lock lock(mutex_);
  std::string& key = entries_[holder].key;
  explicit_bzero(key.data(), key.size());
  key.clear();
}

Result<std::string> KeyCache::key_of(const KeyHolder& holder, KeyUse use) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(holder); found != entries_.end()) {
    const auto& [key, opens_until, refusal] = found->second;
    if (!key.empty() && (use == KeyUse::encrypt || steady_now() < opens_until)) return key;
    if (refusal) return Failure(*refusal);
  }
  return fail(Code::unavailable, "the project's key is waiting for its key service to answer");
}

Result<void> KeyCache::check_open(const KeyHolder& holder) const {
  TRY(key_of(holder, KeyUse::open));
  return ok();
}

Result<std::string> KeyCache::seal(const KeyHolder& holder, std::string_view plain,
                                   std::string_view context) const {
  TRY_LET(key, key_of(holder, KeyUse::encrypt));
  return net::base64_encode(airlock::seal(database_key(key), plain, context));
}

Result<std::string> KeyCache::unseal(const KeyHolder& holder, std::string_view sealed,
                                     std::string_view context) const {
  TRY_LET(key, key_of(holder, KeyUse::open));
  auto plain = airlock::unseal(database_key(key), net::base64_decode(sealed).value_or(""), context);
  if (plain) return std::move(*plain);
  return fail(Code::internal, "the database is damaged: a value does not decrypt");
}

}  // namespace airlock::vault
