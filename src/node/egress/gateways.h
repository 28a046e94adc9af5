#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gateway/messages.h"
#include "model/layout.h"
#include "model/settings.h"
#include "net/certificates.h"
#include "node/service.h"

namespace airlock::node {

// The settings, with what they leave to the host filled in from its files.
struct GatewaySettings {
  gateway::Configuration configuration;
  std::string roots;
};

// It blocks, and comes before root is given up, since the files may be root's alone.
Result<GatewaySettings> load_gateway_settings(const Settings& settings);

// The name servers of a resolv.conf.
std::vector<std::string> resolvers_in(std::string_view text);

// What the gateways of a node share.
class Gateways {
 public:
  // Makes the certificate authority if there is none. It blocks.
  static Result<std::shared_ptr<Gateways>> open(const Layout& layout, GatewaySettings settings);

  Gateways(GatewaySettings settings, net::CertificateAuthority authority)
      : settings_(std::move(settings)), authority_(std::move(authority)) {}

  const GatewaySettings& settings() const { return settings_; }
  const net::CertificateAuthority& authority() const { return authority_; }

  // Decisions wait here until control takes them. Past a limit, they are only counted.
  void hold(const SandboxId& sandbox, egress::Decision decision);
  std::vector<SandboxDecisions> take_decisions();

  std::optional<Deadline> lease;  // Of a node in a cluster.
  Listener* lender = nullptr;     // Of secrets, while the node is up.

 private:
  GatewaySettings settings_;
  net::CertificateAuthority authority_;
  std::map<SandboxId, std::vector<egress::Decision>> decisions_;
};

}  // namespace airlock::node
