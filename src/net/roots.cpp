#include "net/roots.h"

#include <cstdlib>

#include "base/file.h"
#include "base/units.h"

namespace airlock::net {
namespace {

constexpr size_t max_roots_bytes = 4 * MiB;

}  // namespace

std::string system_roots() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (const auto bundle = read_file(path, max_roots_bytes)) return *bundle;
  }
  return "";
}

Result<TlsTrust> trust_of_host() {
  const char* named = std::getenv("SSL_CERT_FILE");
  if (named != nullptr && *named != '\0') {
    auto trust = read_file(named, max_roots_bytes).and_then(TlsTrust::from_pem);
    if (!trust) return fail(Code::invalid_argument, "SSL_CERT_FILE: {}", trust.error().message);
    return trust;
  }
  auto trust = TlsTrust::from_pem(system_roots());
  if (trust) return trust;
  return fail(Code::invalid_argument,
              "this host has no TLS roots: install ca-certificates, or set SSL_CERT_FILE");
}

}  // namespace airlock::net
