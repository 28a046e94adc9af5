#pragma once

#include <string>

#include "net/tls.h"

// The certificates that this host trusts. Both calls block to read a file.
namespace airlock::net {

// The distribution's bundle, in PEM. Empty if it has none.
std::string system_roots();

// The file that SSL_CERT_FILE names, or else system_roots().
Result<TlsTrust> trust_of_host();

}  // namespace airlock::net
