#include "gateway/certifier.h"

namespace airlock::gateway {
namespace {

constexpr Duration node_away_time = 30s;
constexpr Duration certificate_use = net::CertificateAuthority::leaf_lifetime / 2;

}  // namespace

// One at a time, so that many connections to a new host cost one certificate.
Task<Result<void>> Certifier::ask(json::object question, std::function<bool()> answered) {
  if (answered()) co_return ok();
  const auto deadline = patient_deadline(node_away_time);
  const auto turn = co_await asking_.lock();
  for (std::shared_ptr<Wire> asked; !answered();) {
    if (node_ != asked) {
      co_await minting_.wait();
      minting_.spend(1);
      asked = node_;
      // Not ours to cancel half way: the wire is shared.
      spawn(co_await this_executor,
            [](std::shared_ptr<Wire> node, json::object message) -> Task<void> {
              std::ignore = co_await node->send(std::move(message));
            }(asked, question));
    } else if (!co_await changed_.wait_until(deadline)) {
      co_return fail(Code::unavailable, "the Airlock server does not answer");
    }
  }
  co_return ok();
}

Task<Result<net::TlsTrust>> Certifier::trust() {
  json::object question{{"type", "roots"}};
  CO_TRY(co_await ask(std::move(question), [this] { return trust_.has_value(); }));
  co_return *trust_;
}

Task<Result<net::TlsIdentity>> Certifier::identity_for(egress::Host host) {
  if (!key_) {
    CO_TRY_LET(key, net::make_key_pair());
    key_ = std::move(key);
  }
  const std::string name = to_string(host);
  json::object question{{"type", "certify"}, {"host", name}, {"key", key_->public_key}};
  CO_TRY(co_await ask(std::move(question), [&] {
    return identities_.contains(name) && steady_now() < identities_.at(name).second;
  }));
  co_return identities_.at(name).first;
}

void Certifier::connect(std::shared_ptr<Wire> node) {
  node_ = std::move(node);
  changed_.notify_all();
}

Result<void> Certifier::take_roots(std::string_view pem) {
  TRY_LET(trust, net::TlsTrust::from_pem(pem));
  trust_ = std::move(trust);
  changed_.notify_all();
  return ok();
}

Result<void> Certifier::take_certificate(const std::string& host, std::string_view pem) {
  TRY_LET(identity, net::TlsIdentity::from_pem(pem, key_ ? key_->private_key : ""));
  if (identities_.size() >= max_certificates) {
    identities_.erase(std::ranges::min_element(
        identities_, {}, [](const auto& entry) { return entry.second.second; }));
  }
  identities_.insert_or_assign(host, std::pair(std::move(identity), deadline_in(certificate_use)));
  changed_.notify_all();
  return ok();
}

}  // namespace airlock::gateway
