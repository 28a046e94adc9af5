#include "gateway/socks.h"

namespace airlock::gateway {
namespace {

constexpr char version = 5;
constexpr char connect_command = 1;
enum Method : char { no_login = 0, password = 2 };
constexpr char ipv4 = 1;
constexpr char name = 3;
constexpr char ipv6 = 4;

std::string counted(const std::string& text) { return static_cast<char>(text.size()) + text; }

std::string encode(const egress::Host& host) {
  const auto* address = std::get_if<egress::IpAddress>(&host);
  if (address == nullptr) return name + counted(to_string(host));
  const std::string bytes(address->bytes.begin(), address->bytes.end());
  return address->is_v4() ? ipv4 + bytes.substr(12) : ipv6 + bytes;
}

Task<Result<std::string>> ask(net::Stream& stream, std::string request, size_t reply_bytes) {
  CO_TRY(co_await stream.write_all(request));
  co_return co_await stream.read_exactly(reply_bytes);
}

Task<Result<void>> log_in(net::Stream& stream, egress::UpstreamProxy proxy) {
  const std::string methods =
      proxy.username.empty() ? std::string{no_login} : std::string{no_login, password};
  CO_TRY_LET(chosen, co_await ask(stream, version + counted(methods), 2));
  if (chosen[0] != version) co_return fail(Code::protocol, "it does not speak SOCKS5");
  if (chosen[1] == no_login) co_return ok();
  if (methods.find(chosen[1]) == std::string::npos) {
    co_return fail(Code::unavailable, "it wants a login that it was not given");
  }
  CO_TRY_LET(outcome,
             co_await ask(stream, '\1' + counted(proxy.username) + counted(proxy.password), 2));
  if (outcome[1] != 0) co_return fail(Code::unavailable, "it refused the user name and password");
  co_return ok();
}

}  // namespace

Task<Result<void>> connect_through(net::Stream& stream, egress::UpstreamProxy proxy,
                                   egress::Host host, uint16_t port) {
  CO_TRY(co_await log_in(stream, std::move(proxy)));
  std::string request = std::string{version, connect_command, 0} + encode(host);
  request += {static_cast<char>(port >> 8), static_cast<char>(port)};
  // As far as the first byte of the address that it is bound to, which ends with a port.
  CO_TRY_LET(reply, co_await ask(stream, std::move(request), 5));
  if (reply[1] != 0) {
    co_return fail(Code::unavailable, "it could not connect (SOCKS5 reply {})", int{reply[1]});
  }
  const size_t left = reply[3] == ipv4 ? 3 : reply[3] == ipv6 ? 15 : static_cast<uint8_t>(reply[4]);
  CO_TRY(co_await stream.read_exactly(left + 2));
  co_return ok();
}

}  // namespace airlock::gateway
