#include "gateway/secrets/injection.h"

#include "base/text.h"
#include "model/egress/path.h"
#include "model/secrets/names.h"
#include "net/encoding.h"

namespace airlock::gateway {
namespace {

constexpr size_t max_login_bytes = 512;

std::string login_in(const net::Headers& headers) {
  constexpr std::string_view scheme = "basic ";
  const auto value = headers.get("authorization").value_or("");
  if (to_lower(value.substr(0, scheme.size())) != scheme) return "";
  auto login = net::base64_decode(trim(value.substr(scheme.size()))).value_or("");
  const bool is_sound = login.size() <= max_login_bytes && to_valid_utf8(login) == login;
  return is_sound && !placeholders_in(login).empty() ? login : "";
}

egress::SecretRequest question_about(const Request& request, const egress::Destination& to,
                                     Link link) {
  egress::SecretRequest question{.host = get<egress::HostName>(to.host),
                                 .port = to.port,
                                 .secure = link == Link::verified,
                                 .method = request.method,
                                 .path = egress::normal_path(request.path()).value_or(""),
                                 .login = login_in(request.headers)};
  question.presented = placeholders_in(question.login);
  for (const auto& [name, value] : request.headers) {
    for (auto& each : placeholders_in(value)) {
      if (question.presented.size() < max_attached_secrets) question.presented.push_back(each);
    }
  }
  return question;
}

// An echo can be masked only in what can be read.
void ask_for_plain_reply(net::Headers& headers) {
  headers.set("accept-encoding", "identity");
  for (const auto* name :
       {"grpc-accept-encoding", "connect-accept-encoding", "sec-websocket-extensions"}) {
    headers.remove(name);
  }
}

}  // namespace

bool Secrecy::is_granted_by(const egress::Rights& rights) const {
  return std::ranges::all_of(
      grants, [&](const auto& grant) { return std::ranges::count(rights.grants, grant) > 0; });
}

Task<tl::expected<Secrecy, Refusal>> add_secrets(Flow& flow, Link link, Request& request) {
  const auto question = question_about(request, flow.destination(), link);
  auto answer = co_await flow.borrow(question);
  Secrecy secrecy{std::move(answer.grants)};
  if (!secrecy.is_granted_by(flow.rights())) {
    answer = egress::secrets_unavailable("they are being changed");
  }
  if (const auto& refusal = answer.refusal) {
    co_return tl::unexpected(Refusal{refusal->status, refusal->reason, refusal->explanation,
                                     refusal->retry_after_seconds});
  }
  for (const auto& [name, value] : answer.headers) replace_header(request.headers, name, value);
  if (answer.limited) {
    if (!question.path.empty()) request.target.replace(0, request.path().size(), question.path);
    remove_request_overrides(request.headers);
  }
  if (flow.rights().ceiling) {
    remove_host_overrides(request.headers);
    remove_request_overrides(request.headers);
  }
  if (!answer.hidden.empty()) {
    ask_for_plain_reply(request.headers);
    secrecy.mask = std::make_unique<ReplyMask>(answer.hidden);
  }
  co_return secrecy;
}

}  // namespace airlock::gateway
