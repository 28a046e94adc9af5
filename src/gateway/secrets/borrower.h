#pragma once

#include <map>
#include <memory>

#include "gateway/messages.h"
#include "model/egress/secret_request.h"

namespace airlock::gateway {

// Asks the node for the secrets of one request at a time, and keeps none.
class Borrower {
 public:
  // It waits a while for a node that is away, and then answers with a refusal.
  Task<egress::SecretAnswer> borrow(egress::SecretRequest request);

  // The node to ask from now on, or null.
  void connect(std::shared_ptr<Wire> node);
  Result<void> take_answer(const json::object& message);

 private:
  using Slot = std::shared_ptr<std::optional<egress::SecretAnswer>>;

  std::shared_ptr<Wire> node_;
  std::map<int64_t, Slot> open_;  // Also of requests that the guest has given up.
  int64_t last_loan_ = 0;
  Condition changed_;
};

}  // namespace airlock::gateway
