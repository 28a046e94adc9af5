#pragma once

#include <map>
#include <memory>

#include "gateway/limits.h"
#include "gateway/messages.h"
#include "gateway/pace.h"
#include "model/egress/destination.h"
#include "net/certificates.h"
#include "net/tls.h"

namespace airlock::gateway {

// What TLS needs from the node, asked for when it is first needed and then kept: the roots, and
// certificates for this gateway's own key. The authority's key never comes here.
class Certifier {
 public:
  // Both wait a while for a node that is away.
  Task<Result<net::TlsTrust>> trust();
  Task<Result<net::TlsIdentity>> identity_for(egress::Host host);

  // The node to ask from now on.
  void connect(std::shared_ptr<Wire> node);
  void forget_roots() { trust_.reset(); }
  Result<void> take_roots(std::string_view pem);
  Result<void> take_certificate(const std::string& host, std::string_view pem);

 private:
  // Asks each node once, until `answered`.
  Task<Result<void>> ask(json::object question, std::function<bool()> answered);

  std::shared_ptr<Wire> node_;
  std::optional<net::TlsTrust> trust_;
  std::optional<net::KeyPair> key_;
  std::map<std::string, std::pair<net::TlsIdentity, Deadline>> identities_;
  Pace minting_{certificates_per_second};
  Mutex asking_;
  Condition changed_;
};

}  // namespace airlock::gateway
