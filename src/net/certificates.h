#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

// Keys are P-256, and all text is PEM. Each call takes about a millisecond.
namespace airlock::net {

struct KeyPair {
  std::string private_key;
  std::string public_key;
};
Result<KeyPair> make_key_pair();
Result<KeyPair> key_pair_of(std::string_view private_key);

class CertificateAuthority {
 public:
  static constexpr std::chrono::days leaf_lifetime{365};

  // With a new key. Clients show `title` as the issuer. Given a domain, they believe it only for
  // that and the names beneath it.
  static Result<CertificateAuthority> create(std::string_view title, std::string_view domain = {});

  // Takes what to_pem() gave. A key that is not the certificate's is refused.
  static Result<CertificateAuthority> from_pem(std::string_view key_and_certificate);

  // Secret: it holds the key.
  std::string to_pem() const;

  const std::string& certificate() const;

  // A server's certificate for exactly one name or address. Both arguments may be hostile.
  Result<std::string> issue(std::string_view host, std::string_view public_key) const;

  // For the domain, and every name one label beneath it.
  Result<std::string> issue_wildcard(std::string_view domain, std::string_view public_key) const;

  // For both ends of mutual TLS. It lasts as long as the authority.
  Result<std::string> issue_member(std::string_view name, std::string_view public_key) const;
  bool is_only_for(std::string_view domain) const;

 private:
  Result<std::string> issue_for(std::string_view host, std::string names,
                                std::string_view public_key, bool is_member = false) const;

  struct State;
  explicit CertificateAuthority(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

}  // namespace airlock::net
