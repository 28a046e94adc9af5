#include "node/egress/gateways.h"

#include "base/file.h"
#include "base/units.h"
#include "net/roots.h"
#include "net/tls.h"

namespace airlock::node {
namespace {

constexpr size_t max_roots_bytes = 4 * MiB;
constexpr size_t max_held_decisions = 4000;  // For each sandbox.

Result<net::CertificateAuthority> load_or_make_authority(const std::string& path) {
  if (exists(path)) {
    auto kept = read_file(path).and_then(net::CertificateAuthority::from_pem);
    if (!kept) return wrap(kept.error(), "read the certificate authority in {}", path);
    return kept;
  }
  TRY_LET(made, net::CertificateAuthority::create("Airlock gateway " + random_name(8)));
  TRY(replace_file(path, made.to_pem(), 0600, Durability::survives_power_loss));
  return std::move(made);
}

}  // namespace

std::vector<std::string> resolvers_in(std::string_view text) {
  constexpr std::string_view keyword = "nameserver";
  std::vector<std::string> resolvers;
  for (const auto line : split(text, '\n')) {
    if (!trim(line).starts_with(keyword)) continue;
    const auto rest = trim(trim(line).substr(keyword.size()));
    const auto address = egress::IpAddress::parse(rest.substr(0, rest.find_first_of(" \t#;")));
    if (address) resolvers.push_back(address->str());
  }
  if (resolvers.empty()) resolvers.emplace_back("127.0.0.1");  // As the C library has it.
  return resolvers;
}

Result<GatewaySettings> load_gateway_settings(const Settings& settings) {
  const EgressSettings& egress = settings.egress;
  GatewaySettings loaded{
      {egress.resolvers, egress.allow_private, egress.bandwidth, settings.timeout_scale}};
  if (egress.resolvers.empty()) {
    loaded.configuration.resolvers = resolvers_in(read_file("/etc/resolv.conf").value_or(""));
  }
  for (const auto& path : egress.trust) {
    const auto roots = read_file(path, max_roots_bytes);
    if (const auto read = roots.and_then(net::TlsTrust::from_pem); !read) {
      return wrap(read.error(), "egress.trust: {}", path);
    }
    loaded.roots += *roots + "\n";
  }
  loaded.roots = to_valid_utf8(loaded.roots + net::system_roots());
  if (loaded.roots.empty()) {
    return fail(Code::not_found, "this host trusts no TLS roots: install ca-certificates");
  }
  return loaded;
}

Result<std::shared_ptr<Gateways>> Gateways::open(const Layout& layout, GatewaySettings settings) {
  TRY_LET(authority, load_or_make_authority(layout.certificate_authority()));
  return std::make_shared<Gateways>(std::move(settings), std::move(authority));
}

void Gateways::hold(const SandboxId& sandbox, egress::Decision decision) {
  auto& held = decisions_[sandbox];
  if (held.size() < max_held_decisions) {
    held.push_back(std::move(decision));
  } else if (held.size() == max_held_decisions) {
    held.push_back({.at = decision.at, .reason = "not-logged", .count = decision.count});
  } else {
    held.back().count = std::min<uint64_t>(held.back().count + decision.count, INT32_MAX);
  }
}

std::vector<SandboxDecisions> Gateways::take_decisions() {
  std::vector<SandboxDecisions> all;
  for (auto& [sandbox, decisions] : std::exchange(decisions_, {})) {
    all.push_back({sandbox, std::move(decisions)});
  }
  return all;
}

}  // namespace airlock::node
