#pragma once

#include <functional>

#include "model/egress/judge.h"
#include "model/egress/secret_request.h"
#include "net/stream.h"
#include "net/tls.h"

namespace airlock::gateway {

// What the gateway lends to the inspection of one of the guest's TCP connections.
class Flow {
 public:
  virtual ~Flow() = default;

  virtual const egress::Destination& destination() const = 0;

  // Today's; they may change at any suspension.
  virtual const egress::Rights& rights() const = 0;

  // A connection to the destination and nowhere else: resolved, vetted, and through any proxy.
  // Code::forbidden, with the explanation, if its address is refused; that is already logged.
  virtual Task<Result<net::StreamPtr>> dial() = 0;

  // The roots that origins are verified by.
  virtual Task<Result<net::TlsTrust>> trust() = 0;

  // A certificate for the host that the guest trusts.
  virtual Task<Result<net::TlsIdentity>> identity_for(egress::Host host) = 0;

  // The secrets for one request, whose use has been logged.
  virtual Task<egress::SecretAnswer> borrow(egress::SecretRequest request) = 0;

  // Logs a decision about the destination. Any reason but "allowed" is a refusal.
  virtual void record(std::string_view protocol, std::string_view reason,
                      std::string_view method = "", std::string_view path = "") = 0;

  // What all flows together hold in memory beyond their fixed buffers.
  virtual size_t& bytes_held() = 0;

  // While set, this is called after each change of rights that leaves the connection itself
  // allowed. If it gives false, the flow is reset before the change is acknowledged.
  std::function<bool()> reconsider;
};

}  // namespace airlock::gateway
