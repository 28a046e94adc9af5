#include "control/keyring.h"

#include "base/cipher.h"
#include "base/digest.h"
#include "database/archives.h"

namespace airlock::control {

using database::Connection;

Task<Result<std::string>> Keyring::read_master() {
  const auto turn = co_await turn_.lock();
  const auto text = co_await offload([&] { return read_file(key_file_); });
  if (text) {
    const auto key = from_hex(trim(*text));
    if (key && key->size() == cipher_key_bytes) co_return *key;
    co_return fail(Code::internal, "{} does not hold a key of 64 hex digits", key_file_);
  }
  if (text.error().code != Code::not_found)
    co_return fail(Code::internal, "{}", text.error().message);
  CO_TRY_LET(in_use, co_await database_->read(&database::has_wrapped_keys));
  if (in_use) {
    co_return fail(Code::internal,
                   "the key file {} is missing, and the object store cannot be read without it: "
                   "put it back",
                   key_file_);
  }
  const std::string key = random_bytes(cipher_key_bytes);
  CO_TRY(co_await offload([&] {
    return replace_file(key_file_, to_hex(key) + "\n", 0600, Durability::survives_power_loss);
  }));
  co_return key;
}

Task<Result<std::string>> Keyring::unwrap(const std::string& master, const std::string& scope) {
  co_return co_await database_->write([&](Connection& db) -> Result<std::string> {
    TRY_LET(wrapped, database::find_wrapped_key(db, scope));
    if (wrapped) {
      if (auto key = unseal(master, from_hex(*wrapped).value_or(""), scope)) return *key;
      return fail(Code::internal, "the key file {} is not the one that this database was used with",
                  key_file_);
    }
    std::string key = random_bytes(cipher_key_bytes);
    TRY(database::insert_wrapped_key(db, scope, to_hex(seal(master, key, scope))));
    return key;
  });
}

Task<Result<ArchiveKeys>> Keyring::keys_of(ProjectId project) {
  CO_TRY_LET(master, co_await read_master());
  // This one first, so that no project's is wrapped by a key file that is the wrong one.
  CO_TRY_LET(installation, co_await unwrap(master, "installation"));
  CO_TRY_LET(own, co_await unwrap(master, "project " + project.str()));
  co_return ArchiveKeys{installation, own};
}

}  // namespace airlock::control
