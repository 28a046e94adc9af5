#pragma once

#include <memory>

#include "base/units.h"
#include "net/address.h"
#include "net/exchange.h"
#include "net/tls.h"

namespace airlock::net {

struct ServerLimits {
  size_t head_bytes = 64 * KiB;  // Past it: 431.
  size_t connections = 8192;     // Past it the longest idle one is closed; if none is idle, 503.
  Duration head_time = 30s;      // From a head's first byte to its last. Past it: 408.
  Duration body_silence = 300s;  // Past it a read fails with Code::timeout.

  // Longer than clients and load balancers keep a connection, so that they close it first.
  Duration idle_time = 660s;
};

// HTTP/1.1 on a listening socket.
class Server {
 public:
  // Starts to accept once the caller has suspended. With an identity, a client may also begin with
  // TLS.
  Server(const Executor& executor, Fd listener, Handler handler, ServerLimits limits = {},
         std::optional<TlsIdentity> identity = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Closes the listener and every connection. Handlers that still run see their client gone.
  ~Server();

  // Accepts no more, gives requests under way until the deadline, then drops their connections.
  // False if a handler is still running a moment after that.
  Task<bool> stop(Deadline deadline);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace airlock::net
