#pragma once

#include <string>
#include <vector>

#include "base/async_fd.h"
#include "base/condition.h"
#include "base/json.h"
#include "model/egress/policy.h"

// What a node and a gateway say to each other: JSON objects, one to a line, told apart by `type`.
//
//   To the gateway                           From it
//   configure {resolvers, ...}               done {serial}
//   enforce {policy, ...}         -> done    decisions {list}
//   report                        -> done    certify {host, key}  -> certificate
//   certificate {host, pem}                  roots                -> roots
//   roots {pem}                              borrow {loan, ...}   -> loan
//   loan {loan, ...}
//   lease {until}
//
// A gateway that does not understand a message exits, and is replaced by one of the node's build.
namespace airlock::gateway {

struct Endpoint {
  egress::IpAddress address;
  uint16_t port = 0;

  // "192.0.2.1:53" or "[2001:db8::1]:53". Without a port it is DNS's.
  static Result<Endpoint> parse(std::string_view text);
  auto operator<=>(const Endpoint&) const = default;
};

inline constexpr uint16_t dns_port = 53;

// What is the same for every gateway of a node.
struct Configuration {
  std::vector<std::string> resolvers;
  std::vector<egress::Cidr> allow_private;
  uint64_t bandwidth = 0;
  double timeout_scale = 1;
};

json::object configure_message(const Configuration& configuration);
Result<Configuration> parse_configure(const json::object& message);

json::object enforce_message(const egress::Rights& rights);
Result<egress::Rights> parse_enforce(const json::object& message);

// Node and gateway read the same monotonic clock.
json::object lease_message(Deadline until);
Result<Deadline> parse_lease(const json::object& message);

// One task may receive while any number send.
class Wire {
 public:
  Wire(const Executor& executor, Fd socket, size_t line_limit)
      : socket_(executor, std::move(socket)), line_limit_(line_limit) {}

  Task<Result<void>> send(json::object message);
  Task<Result<json::object>> receive();
  size_t last_size() const { return last_size_; }
  void close() { socket_.close(); }

 private:
  AsyncFd socket_;
  size_t line_limit_;
  std::string unread_;
  size_t last_size_ = 0;
  Mutex sending_;
};

}  // namespace airlock::gateway
