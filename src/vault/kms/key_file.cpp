#include "vault/kms/key_file.h"

#include "base/cipher.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "base/workers.h"

namespace airlock::vault {

Result<std::vector<std::string>> KeyFile::read() const {
  const auto text = read_file(path_);
  if (!text && text.error().code == Code::not_found) {
    return fail(Code::unavailable,
                "the key file {} is missing, and nothing that is encrypted can be read without it: "
                "put it back",
                path_);
  }
  if (!text) return fail(Code::unavailable, "{}", text.error().message);
  std::vector<std::string> keys;
  for (const auto line : split(trim(*text), '\n')) {
    keys.push_back(from_hex(trim(line)).value_or(""));
    if (keys.back().size() != cipher_key_bytes) {
      return fail(Code::unavailable, "{} does not hold keys of 64 hex digits", path_);
    }
  }
  return keys;
}

Result<std::vector<std::string>> KeyFile::read_for(const std::string& key) const {
  if (exists(marker_of(key))) return fail(Code::forbidden, "it was disabled by `airlock kms`");
  return read();
}

Result<void> KeyFile::write(const std::vector<std::string>& keys) const {
  std::string text;
  for (const auto& key : keys) text += to_hex(key) + "\n";
  return replace_file(path_, text, 0600, Durability::survives_power_loss);
}

Task<Result<std::string>> KeyFile::wrap(std::string key, std::string plain, std::string context) {
  CO_TRY_LET(keys, co_await offload([&] { return read_for(key); }));
  co_return to_hex(seal(keys.front(), plain, context));
}

Task<Result<std::string>> KeyFile::unwrap(std::string key, std::string wrapped,
                                          std::string context) {
  CO_TRY_LET(keys, co_await offload([&] { return read_for(key); }));
  for (const auto& each : keys) {
    if (auto plain = unseal(each, from_hex(wrapped).value_or(""), context)) co_return *plain;
  }
  co_return fail(Code::unavailable,
                 "the key file {} is not the one that this database was used with", path_);
}

Task<Result<void>> KeyFile::make_if_missing() {
  return offload([this] { return exists(path_) ? ok() : write({random_bytes(cipher_key_bytes)}); });
}

Task<Result<void>> KeyFile::set_disabled(std::string key, bool disabled) {
  return offload([marker = marker_of(key), disabled]() -> Result<void> {
    if (disabled) return replace_file(marker, "", 0600, Durability::survives_power_loss);
    TRY(remove_tree(marker));
    return sync_path(parent_of(marker));
  });
}

Task<Result<void>> KeyFile::add_key() {
  return offload([this]() -> Result<void> {
    TRY_LET(keys, read());
    keys.insert(keys.begin(), random_bytes(cipher_key_bytes));
    return write(keys);
  });
}

Task<Result<void>> KeyFile::drop_older_keys() {
  return offload([this]() -> Result<void> {
    TRY_LET(keys, read());
    return write({keys.front()});
  });
}

}  // namespace airlock::vault
