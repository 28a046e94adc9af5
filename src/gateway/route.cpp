#include "gateway/route.h"

#include "gateway/sockets.h"
#include "gateway/socks.h"
#include "model/egress/review.h"

namespace airlock::gateway {
namespace {

constexpr size_t max_addresses_tried = 3;
constexpr Duration time_for_one_of_several = 4s;

}  // namespace

egress::Verdict Route::judge(const egress::IpAddress& address, Party party) const {
  auto vetted = vet_dialling(shared_.allow_private, address);
  if (!vetted.allowed) return vetted;
  const auto& rights = shared_.rights;
  if (party == Party::destination) return judge_address(rights, destination_, address);
  if (!rights.ceiling) return vetted;
  return judge_address({*rights.ceiling}, {egress::parse_host(proxy_->host).value(), proxy_->port},
                       address);
}

bool Route::may_use_proxy() const {
  return !shared_.rights.ceiling || admits_proxy(*shared_.rights.ceiling, *proxy_);
}

bool Route::is_still_allowed() const {
  const auto& rights = shared_.rights;
  if (!judge_connection(rights, destination_).verdict.allowed) return false;
  return !opened_ || (proxy_ == rights.policy.proxy && (!proxy_ || may_use_proxy()) &&
                      (!proxy_address_ || judge(*proxy_address_, Party::proxy).allowed) &&
                      (!address_ || judge(*address_, Party::destination).allowed) &&
                      (!proxy_has_name_ || is_allowed_by_name(rights, destination_)));
}

Failure Route::refuse(const egress::Verdict& verdict) {
  shared_.record(destination_, destination_.transport == egress::Transport::tcp ? "tcp" : "udp",
                 verdict.reason);
  return fail(Code::forbidden, "{}", verdict.explanation);
}

// An error only if there are addresses and all are refused, or the name cannot be looked up.
Task<Result<Route::Addresses>> Route::allowed_addresses(egress::Host host, dns::Type type,
                                                        Party party) {
  Addresses all;
  if (const auto* name = std::get_if<egress::HostName>(&host)) {
    CO_TRY_LET(found, co_await shared_.resolver.addresses_of(*name, type));
    all = std::move(found);
  } else if (type == dns::a) {
    all.push_back(std::get<egress::IpAddress>(host));
  }
  Addresses allowed;
  for (const auto& address : all) {
    if (allowed.size() < max_addresses_tried && judge(address, party).allowed) {
      allowed.push_back(address);
    }
  }
  if (allowed.empty() && !all.empty()) co_return refuse(judge(all.front(), party));
  co_return allowed;
}

Task<Result<egress::IpAddress>> Route::choose_address() {
  for (const dns::Type type : {dns::a, dns::aaaa}) {
    CO_TRY_LET(addresses, co_await allowed_addresses(destination_.host, type, Party::destination));
    if (addresses.empty()) continue;
    address_ = addresses.front();
    co_return *address_;
  }
  co_return fail(Code::not_found, "it has no address");
}

Task<Result<net::StreamPtr>> Route::connect(egress::Host host, uint16_t port, Party party) {
  std::optional<Error> first_failure;
  for (const dns::Type type : {dns::a, dns::aaaa}) {
    const auto addresses = co_await allowed_addresses(host, type, party);
    if (!addresses) co_return Failure(first_failure.value_or(addresses.error()));
    for (const auto& address : *addresses) {
      // The rights may have changed while another was tried.
      if (const auto verdict = judge(address, party); !verdict.allowed) co_return refuse(verdict);
      (party == Party::proxy ? proxy_address_ : address_) = address;
      const Duration wait = address == addresses->back() ? dialling_time : time_for_one_of_several;
      auto stream = co_await with_deadline(connect_tcp({address, port}), patient_deadline(wait),
                                           "it does not answer");
      if (stream) co_return stream;
      if (!first_failure) first_failure = Error{Code::unavailable, stream.error().message};
    }
  }
  co_return Failure(first_failure.value_or(Error{Code::not_found, "it has no address"}));
}

Task<Result<net::StreamPtr>> Route::connect_by_proxy() {
  const egress::UpstreamProxy proxy = *proxy_;
  if (!may_use_proxy()) {
    co_return refuse({false, "ceiling", "The project's network ceiling does not allow it."});
  }
  egress::Host target = destination_.host;
  proxy_has_name_ = is_allowed_by_name(shared_.rights, destination_);
  if (!proxy_has_name_) {
    CO_TRY_LET(address, co_await choose_address());
    target = address;
  }

  CO_TRY_LET(host, egress::parse_host(proxy.host));
  CO_TRY_LET(stream, co_await connect(host, proxy.port, Party::proxy));
  if (proxy.tls) {
    CO_TRY_LET(trust, proxy.ca_certificate.empty() ? co_await shared_.certifier.trust()
                                                   : net::TlsTrust::from_pem(proxy.ca_certificate));
    CO_TRY_LET(secured, co_await net::connect_tls(
                            std::move(stream), trust,
                            proxy.server_name.empty() ? proxy.host : proxy.server_name));
    stream = std::move(secured.stream);
  }
  CO_TRY(co_await connect_through(*stream, proxy, target, destination_.port));
  co_return std::move(stream);
}

Task<Result<net::StreamPtr>> Route::open_stream() {
  opened_ = true;
  proxy_ = shared_.rights.policy.proxy;
  proxy_address_.reset();
  Result<net::StreamPtr> stream;
  if (proxy_) {
    stream = co_await with_deadline(connect_by_proxy(), patient_deadline(2 * dialling_time),
                                    "it does not answer");
    if (!stream) stream = wrap(stream.error(), "by way of the proxy");
  } else {
    stream = co_await connect(destination_.host, destination_.port, Party::destination);
  }
  if (!stream && stream.error().code != Code::forbidden) {
    shared_.record(destination_, "tcp", "unreachable");
  }
  co_return stream;
}

Task<Result<Fd>> Route::open_datagrams() {
  opened_ = true;
  CO_TRY_LET(address, co_await choose_address());
  co_return connect_udp({address, destination_.port});
}

}  // namespace airlock::gateway
