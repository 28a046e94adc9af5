#include "net/address.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/async_fd.h"
#include "base/text.h"
#include "base/workers.h"

namespace airlock::net {
namespace {

using Candidates = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Result<Candidates> look_up(const Address& address, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) {
    return fail(Code::unavailable, "look up {}: {}", address.host, gai_strerror(error));
  }
  return Candidates(found, &freeaddrinfo);
}

// Their own, so that a resolver that is down holds up no other work.
Workers& look_up_workers() {
  static Workers workers(4);
  return workers;
}

void set_option(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Accepted sockets inherit these options from their listener.
Result<Fd> open_socket(const addrinfo& candidate) {
  Fd socket(::socket(candidate.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return Failure(error_from_errno(errno));
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);

  // A stream may rightly be silent or held up for hours, so only probes can find a vanished peer.
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 15);
  return socket;
}

Result<Address> address_by(int (*ask)(int, sockaddr*, socklen_t*), const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket.get(), address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return fail_errno("read a socket's address");
  }
  return Address{host.data(), parse_integer<uint16_t>(port.data()).value()};
}

Result<Listener> listen_at(const addrinfo& candidate) {
  TRY_LET(socket, open_socket(candidate));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(socket.get(), candidate.ai_addr, candidate.ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    if (errno != EADDRINUSE) return Failure(error_from_errno(errno));
    return fail(Code::conflict, "the port is already in use; stop what has it, or choose another");
  }
  TRY_LET(address, address_by(getsockname, socket));
  return Listener{std::move(socket), std::move(address)};
}

std::string digits_of(const addrinfo& candidate) {
  std::array<char, NI_MAXHOST> digits{};
  getnameinfo(candidate.ai_addr, candidate.ai_addrlen, digits.data(), digits.size(), nullptr, 0,
              NI_NUMERICHOST);
  return digits.data();
}

Task<Result<Candidates>> find(const Address& address) {
  if (auto numeric = look_up(address, AI_NUMERICHOST)) co_return numeric;
  co_return co_await look_up_workers().run([&] { return look_up(address, 0); });
}

Task<Result<Fd>> connect_at(const addrinfo& candidate, const Vetting& vet) {
  if (vet) CO_TRY(vet(digits_of(candidate)));
  CO_TRY_LET(socket, open_socket(candidate));
  int error = connect(socket.get(), candidate.ai_addr, candidate.ai_addrlen) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) co_return Failure(error_from_errno(errno));
    AsyncFd watched(co_await this_executor, std::move(copy));
    CO_TRY(co_await watched.wait_writable());
    socklen_t size = sizeof error;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  }
  if (error != 0) co_return fail(Code::unavailable, "{}", error_from_errno(error).message);
  co_return std::move(socket);
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  auto host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = parse_integer<uint16_t>(text.substr(colon + 1));
  const std::string_view allowed =
      bracketed ? "0123456789abcdef:." : "0123456789abcdefghijklmnopqrstuvwxyz-._";
  if (colon == std::string_view::npos || !port || host.empty() ||
      to_lower(host).find_first_not_of(allowed) != std::string::npos) {
    return fail(Code::invalid_argument,
                "\"{}\" is not a host and a port, such as 127.0.0.1:7070 or [::1]:7070",
                printable(text, 128));
  }
  return Address{std::string(host), *port};
}

std::string Address::str() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Result<Address> peer_of(const Fd& socket) { return address_by(getpeername, socket); }

void limit_silence(const Fd& socket, Duration limit) {
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::max(1, static_cast<int>(limit / 2s)));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit / 1ms));
}

Result<Listener> listen_on(std::string_view host_and_port) {
  TRY_LET(address, Address::parse(host_and_port));
  TRY_LET(candidates, look_up(address, 0));
  for (const addrinfo* candidate = candidates.get();; candidate = candidate->ai_next) {
    auto listener = listen_at(*candidate);
    if (listener) return listener;
    // Clients that use the name could reach whatever has the port, so that is final.
    if (listener.error().code == Code::conflict || candidate->ai_next == nullptr) {
      return wrap(listener.error(), "listen on {}", address.str());
    }
  }
}

Task<Result<std::vector<Address>>> addresses_of(Address address) {
  CO_TRY_LET(candidates, co_await find(address));
  std::vector<Address> all;
  for (const addrinfo* each = candidates.get(); each != nullptr; each = each->ai_next) {
    all.push_back({digits_of(*each), address.port});
  }
  co_return all;
}

Task<Result<Fd>> connect_to(Address address, Vetting vet) {
  const auto candidates = co_await find(address);
  if (!candidates) co_return Failure(candidates.error());
  for (const addrinfo* candidate = candidates->get();; candidate = candidate->ai_next) {
    auto socket = co_await connect_at(*candidate, vet);
    if (socket) co_return socket;
    if (candidate->ai_next == nullptr) {
      co_return wrap(socket.error(), "connect to {}", address.str());
    }
  }
}

}  // namespace airlock::net
