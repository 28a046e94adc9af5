#pragma once

#include <optional>
#include <string>
#include <string_view>

// AES-256-GCM. Keys are 32 bytes. `context` is not stored, but opening needs the same one.
namespace airlock {

inline constexpr size_t cipher_key_bytes = 32;

// A random nonce, the ciphertext and the tag.
std::string seal(std::string_view key, std::string_view plain, std::string_view context);

// Nothing if a byte, the key or the context differs.
std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view context);

}  // namespace airlock
