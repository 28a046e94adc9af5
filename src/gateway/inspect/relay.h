#pragma once

#include <functional>
#include <optional>

#include "gateway/inspect/flow.h"
#include "gateway/inspect/screening.h"
#include "gateway/secrets/injection.h"

// Each connection of the guest's has at most one to its origin, in the same version of HTTP, so
// nothing is translated and nothing is shared. Every head is parsed, judged and written anew.
namespace airlock::gateway {

struct Origin {
  net::StreamPtr stream;           // If it is connected already.
  std::optional<Refusal> refusal;  // If set, it answers every request.

  // For HTTP/1.1, when a request has passed and there is no stream.
  std::function<Task<Result<net::StreamPtr>>()> connect;
  Link link = Link::cleartext;
};

// Both serve the connection to its end.
Task<void> relay_http1(Flow& flow, net::Stream& guest, std::string already_read, Origin origin);
Task<void> relay_http2(Flow& flow, net::Stream& guest, Origin origin);

}  // namespace airlock::gateway
