#include "base/cipher.h"

#include <openssl/evp.h>

#include <memory>
#include <stdexcept>

#include "base/random.h"

namespace airlock {
namespace {

constexpr size_t nonce_bytes = 12;
constexpr size_t tag_bytes = 16;

enum Direction { opening = 0, sealing = 1 };

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());  // NOLINT: sizes go with it
}

// Writes `tag` when sealing, and checks it when opening.
bool transform(Direction direction, std::string_view key, std::string_view nonce,
               std::string_view context, std::string_view input, char* output, char* tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owned(EVP_CIPHER_CTX_new(),
                                                                              &EVP_CIPHER_CTX_free);
  auto* cipher = owned.get();
  auto* out = reinterpret_cast<unsigned char*>(output);
  int size = 0;
  return cipher != nullptr && key.size() == cipher_key_bytes &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, bytes_of(key), bytes_of(nonce),
                           direction) == 1 &&
         EVP_CipherUpdate(cipher, nullptr, &size, bytes_of(context),
                          static_cast<int>(context.size())) == 1 &&
         EVP_CipherUpdate(cipher, out, &size, bytes_of(input), static_cast<int>(input.size())) ==
             1 &&
         (direction == sealing ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, tag_bytes, tag) == 1) &&
         EVP_CipherFinal_ex(cipher, out, &size) == 1 &&
         (direction == opening ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, tag_bytes, tag) == 1);
}

}  // namespace

std::string seal(std::string_view key, std::string_view plain, std::string_view context) {
  const std::string nonce = random_bytes(nonce_bytes);
  std::string sealed = nonce + std::string(plain.size() + tag_bytes, '\0');
  char* body = &sealed[nonce_bytes];
  if (!transform(sealing, key, nonce, context, plain, body, body + plain.size())) {
    throw std::runtime_error("OpenSSL cannot encrypt with AES-256-GCM");
  }
  return sealed;
}

std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view context) {
  if (sealed.size() < nonce_bytes + tag_bytes) return std::nullopt;
  std::string plain(sealed.size() - nonce_bytes - tag_bytes, '\0');
  std::string tag(sealed.substr(sealed.size() - tag_bytes));
  if (!transform(opening, key, sealed.substr(0, nonce_bytes), context,
                 sealed.substr(nonce_bytes, plain.size()), plain.data(), tag.data())) {
    return std::nullopt;
  }
  return plain;
}

}  // namespace airlock
