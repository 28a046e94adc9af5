#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <variant>

#include "net/client.h"
#include "net/tls.h"

namespace airlock::storage {

enum class Cut {
  before_the_body,    // Of the request.
  before_the_answer,  // The server has done the work.
  within_the_answer,
  silently,  // The connection stays open, and nothing comes.
};

// A response is given in the server's place.
using Fault = std::variant<Cut, net::Response>;

// Stands on loopback before an HTTP server, and passes each request on unless a fault is waiting.
class FaultyProxy : public std::enable_shared_from_this<FaultyProxy> {
 public:
  explicit FaultyProxy(const std::string& server, std::optional<net::TlsIdentity> identity = {});

  // Ends only by being cancelled. Connections last until their clients leave.
  Task<void> serve();

  uint16_t port() const { return listener_.address.port; }

  std::deque<Fault> faults;  // One for each of the next requests.
  int connections = 0;
  int requests = 0;

 private:
  static Task<void> attend(std::shared_ptr<FaultyProxy> self, net::StreamPtr stream);
  Task<Result<void>> converse(net::StreamPtr stream);

  net::Listener listener_;
  net::Client server_;
  std::optional<net::TlsIdentity> identity_;
};

}  // namespace airlock::storage
