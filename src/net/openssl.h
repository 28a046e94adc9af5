#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

// OpenSSL's objects with owners. Only the sources of net/ include this.
namespace airlock::net::openssl {

struct Free {
  void operator()(BIO* object) const { BIO_free(object); }
  void operator()(EVP_PKEY* object) const { EVP_PKEY_free(object); }
  void operator()(SSL* object) const { SSL_free(object); }
  void operator()(X509* object) const { X509_free(object); }
  void operator()(X509_EXTENSION* object) const { X509_EXTENSION_free(object); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

inline Owned<BIO> reading(std::string_view text) {
  return Owned<BIO>(BIO_new_mem_buf(text.empty() ? "" : text.data(),  // NOLINT: has a length
                                    static_cast<int>(text.size())));
}

inline std::string take_all(BIO* memory) {
  std::string bytes(BIO_ctrl_pending(memory), '\0');
  BIO_read(memory, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

// Without it, OpenSSL would ask the terminal for the passphrase of whatever claims to need one.
inline int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

// The next one in the text, or null.
inline Owned<X509> read_certificate(BIO* text) {
  return Owned<X509>(PEM_read_bio_X509(text, nullptr, no_passphrase, nullptr));
}

inline Owned<EVP_PKEY> read_private_key(std::string_view text) {
  return Owned<EVP_PKEY>(
      PEM_read_bio_PrivateKey(reading(text).get(), nullptr, no_passphrase, nullptr));
}

// Empties this thread's queue of errors.
inline Failure failure(Code code, std::string_view doing) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return fail(code, "{}: {}", doing, reason != nullptr ? reason : "it is not valid");
}

}  // namespace airlock::net::openssl
