#include "cli/tls_identity.h"

#include "base/file.h"
#include "base/random.h"
#include "net/certificates.h"

namespace airlock::cli {
namespace {

Result<net::CertificateAuthority> authority_for(const Layout& layout, std::string_view domain) {
  if (exists(layout.tls_authority())) {
    auto kept = read_file(layout.tls_authority()).and_then(net::CertificateAuthority::from_pem);
    if (!kept) return wrap(kept.error(), "read {}", layout.tls_authority());
    if (kept->is_only_for(domain)) return kept;
  }
  TRY_LET(made, net::CertificateAuthority::create("Airlock previews " + random_name(8), domain));
  TRY(replace_file(layout.tls_authority(), made.to_pem(), 0600, Durability::survives_power_loss));
  return std::move(made);
}

}  // namespace

Result<std::optional<net::TlsIdentity>> load_given_identity(const Settings& settings) {
  if (settings.tls_certificate.empty() != settings.tls_key.empty()) {
    return fail(Code::invalid_argument, "[tls] needs both certificate and key, or neither");
  }
  if (settings.tls_key.empty()) return std::nullopt;
  const auto certificate = read_file(settings.tls_certificate);
  if (!certificate) return wrap(certificate.error(), "tls.certificate");
  const auto key = read_file(settings.tls_key);
  if (!key) return wrap(key.error(), "tls.key");
  auto identity = net::TlsIdentity::from_pem(*certificate, *key);
  if (identity) return std::move(*identity);
  return wrap(identity.error(), "{} and {} must be PEM, with no passphrase, and belong together",
              settings.tls_certificate, settings.tls_key);
}

Result<net::TlsIdentity> make_own_identity(const Layout& layout, std::string_view domain) {
  domain = domain.substr(0, domain.find(':'));
  TRY_LET(authority, authority_for(layout, domain));
  if (read_file(layout.tls_root()) != authority.certificate()) {
    TRY(replace_file(layout.tls_root(), authority.certificate(), 0644,
                     Durability::survives_process));
  }
  TRY_LET(keys, net::make_key_pair());
  TRY_LET(certificate, authority.issue_wildcard(domain, keys.public_key));
  return net::TlsIdentity::from_pem(certificate, keys.private_key);
}

}  // namespace airlock::cli
