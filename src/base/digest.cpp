#include "base/digest.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/file.h"
#include "base/units.h"

namespace airlock {

std::string sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

Result<std::string> sha256_of_file(const std::string& path) {
  TRY_LET(bytes, read_file(path, 256 * MiB));
  return sha256(bytes);
}

bool secrets_equal(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace airlock
