#pragma once

#include "gateway/shared.h"
#include "model/egress/judge.h"

namespace airlock::gateway {

// How one flow gets to its destination. Every socket that carries a guest's bytes is opened here,
// at an address that has just been vetted. Code::forbidden is a refusal, and has been logged.
class Route {
 public:
  Route(Shared& shared, egress::Destination destination)
      : shared_(shared), destination_(std::move(destination)) {}

  const egress::Destination& destination() const { return destination_; }

  // Directly, or through the policy's proxy.
  Task<Result<net::StreamPtr>> open_stream();
  Task<Result<Fd>> open_datagrams();

  // After a change of rights, an address may have come to stand for a name.
  void take_name_if_ruled() {
    destination_ = shared_.real_names.by_name_if_ruled(shared_.rights, destination_);
  }

  // Whether today's rights allow the destination, and the way that was taken to it.
  bool is_still_allowed() const;

 private:
  using Addresses = std::vector<egress::IpAddress>;
  enum class Party { destination, proxy };

  egress::Verdict judge(const egress::IpAddress& address, Party party) const;
  bool may_use_proxy() const;
  Failure refuse(const egress::Verdict& verdict);
  Task<Result<Addresses>> allowed_addresses(egress::Host host, dns::Type type, Party party);
  Task<Result<egress::IpAddress>> choose_address();
  Task<Result<net::StreamPtr>> connect(egress::Host host, uint16_t port, Party party);
  Task<Result<net::StreamPtr>> connect_by_proxy();

  Shared& shared_;
  egress::Destination destination_;

  // Each is set before it is used, so that a change of rights meanwhile finds it.
  bool opened_ = false;
  std::optional<egress::UpstreamProxy> proxy_;
  std::optional<egress::IpAddress> proxy_address_;
  std::optional<egress::IpAddress> address_;  // None if the proxy was given the name.
  bool proxy_has_name_ = false;
};

}  // namespace airlock::gateway
