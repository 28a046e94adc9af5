#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::guest {

inline constexpr std::string_view trust_bundle = "/etc/ssl/certs/ca-certificates.crt";

// update-ca-certificates keeps what is here, and adds it to Java's store.
inline constexpr std::string_view own_authority = "/usr/local/share/ca-certificates/airlock.crt";

// For the programs that bring roots of their own, or look elsewhere than Debian does.
inline constexpr auto trust_variables =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"SSL_CERT_FILE", trust_bundle},
        {"CURL_CA_BUNDLE", trust_bundle},
        {"GIT_SSL_CAINFO", trust_bundle},
        {"PIP_CERT", trust_bundle},
        {"REQUESTS_CA_BUNDLE", trust_bundle},
        {"AWS_CA_BUNDLE", trust_bundle},
        {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", trust_bundle},
        {"NODE_EXTRA_CA_CERTS", own_authority},
    });

// Has the programs of the filesystem at `root` trust the authority, in place of any earlier one of
// ours. The variables above then also hold in a login shell and under sudo. It blocks.
Result<void> install_trust(const std::string& root, std::string_view certificate);

// After that, gives these to an image that has no roots of its own: the variables would otherwise
// have its programs trust nobody but the gateway.
Result<void> lend_roots(const std::string& root, std::string_view roots);

}  // namespace airlock::guest
