#include "gateway/dns/real_names.h"

#include "model/egress/judge.h"

namespace airlock::gateway::dns {
namespace {

constexpr size_t max_addresses = 1024;
constexpr size_t max_names_per_address = 8;

}  // namespace

void RealNames::remember(const egress::HostName& name, const egress::IpAddress& address) {
  if (names_.size() >= max_addresses && !names_.contains(address)) names_.clear();
  auto& names = names_[address];
  std::erase(names, name);
  if (names.size() == max_names_per_address) names.pop_back();
  names.insert(names.begin(), name);
}

egress::Destination RealNames::by_name_if_ruled(const egress::Rights& rights,
                                                egress::Destination destination) const {
  const auto* address = std::get_if<egress::IpAddress>(&destination.host);
  const auto known = address != nullptr ? names_.find(*address) : names_.end();
  if (known == names_.end() || destination.transport != egress::Transport::tcp) return destination;

  const bool is_allowed = judge_connection(rights, destination).verdict.allowed;
  // An address that passes as it is may be meant for any of its names.
  if (is_allowed && known->second.size() > 1) return destination;
  for (const auto& name : known->second) {
    egress::Destination named{name, destination.port};
    if (judge_lookup(rights, name) == egress::Lookup::invent &&
        judge_connection(rights, named).verdict.allowed &&
        (!is_allowed || !headers_for(rights, name).empty() || involves_secrets(rights, named))) {
      return named;
    }
  }
  return destination;
}

}  // namespace airlock::gateway::dns
