#pragma once

#include "gateway/inspect/flow.h"
#include "gateway/inspect/screening.h"
#include "gateway/secrets/reply_mask.h"

namespace airlock::gateway {

// What an exchange keeps of the secrets that it involves.
struct Secrecy {
  std::vector<std::string> grants;
  std::unique_ptr<ReplyMask> mask;

  bool is_granted_by(const egress::Rights& rights) const;
};

enum class Link { cleartext, verified };

// For a request that has been screened, and that involves_secrets(): sets the headers that control
// lends to it.
Task<tl::expected<Secrecy, Refusal>> add_secrets(Flow& flow, Link link, Request& request);

}  // namespace airlock::gateway
