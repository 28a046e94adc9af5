#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "base/task.h"

namespace airlock::net {

struct Address {
  // "127.0.0.1:7070", "[::1]:0" or "localhost:80".
  static Result<Address> parse(std::string_view text);
  std::string str() const;

  std::string host;  // Without brackets.
  uint16_t port = 0;
};

struct Listener {
  Fd socket;
  Address address;  // As bound: numeric, and with the port that was picked for 0.
};

// Needs no event loop, so it can come before privileges are dropped. Blocks to look a name up.
Result<Listener> listen_on(std::string_view host_and_port);

Result<Address> peer_of(const Fd& socket);
// Has the connection fail once its peer has not answered for that long.
void limit_silence(const Fd& socket, Duration limit);

// Is given each address that a name has, in digits, and fails for those that must not be reached.
using Vetting = std::function<Result<void>(const std::string& address)>;

// Each that the name has, in digits.
Task<Result<std::vector<Address>>> addresses_of(Address address);

// Has no deadline of its own.
Task<Result<Fd>> connect_to(Address address, Vetting vet = {});

}  // namespace airlock::net
