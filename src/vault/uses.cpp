#include "vault/uses.h"

#include "database/networks.h"
#include "database/sealing.h"
#include "database/secret_uses.h"
#include "database/secrets.h"
#include "vault/headers.h"
#include "vault/totp.h"

namespace airlock::vault {
namespace {

using database::Connection;
using egress::SecretAnswer;
using egress::SecretRefusal;
using egress::SecretRequest;

constexpr size_t max_logged_bytes = 256;

// One use that is asked for: what its log entries share, and who is counted for it.
class Occasion {
 public:
  Occasion(Connection& db, database::Owners owners, SecretEvent event)
      : db_(db), owners_(std::move(owners)), event_(std::move(event)) {
    event_.sandbox = owners_.front().id;
    event_.project = project().str();
  }

  const ProjectId& project() const { return *owners_.front().project; }

  Result<void> log(const Secret* secret, std::string_view refusal, std::string name = "") {
    SecretEvent event = event_;
    event.refusal = refusal;
    event.secret = std::move(name);
    if (secret != nullptr) event.describe(*secret);
    return database::add_to_secret_log(db_, event);
  }

  // Counts and logs the use of all of them, or else of none and gives the limit that was reached.
  Result<std::optional<SecretRefusal>> use(const std::vector<const Secret*>& secrets) {
    std::vector<std::pair<database::Meter, database::Window>> counts;
    std::optional<SecretRefusal> longest;
    const Secret* spent = nullptr;
    for (const Secret* secret : secrets) {
      for (const RateLimit& limit : secret->terms.rate_limits) {
        const database::Meter meter{secret->id, limit.str(), counted(limit.per)};
        TRY_LET(window, open_window(meter, limit));
        const auto left = ceil<std::chrono::seconds>(window.began_at + limit.period - event_.at);
        if (++window.uses > limit.uses &&
            (!longest || left.count() > longest->retry_after_seconds)) {
          spent = secret;
          longest = {429, "secret-rate",
                     fmt::format("the secret {} has reached its limit of {}; try again in {} s",
                                 secret->spelling, limit.str(), left.count()),
                     left.count()};
        }
        counts.emplace_back(meter, window);
      }
    }
    if (longest) return log(spent, longest->reason).map([&] { return longest; });
    for (const auto& [meter, window] : counts) TRY(database::write_window(db_, meter, window));
    for (const Secret* secret : secrets) TRY(log(secret, ""));
    return std::nullopt;
  }

 private:
  const std::string& counted(Scope scope) const {
    return std::ranges::find(owners_, scope, &SecretOwner::scope)->id;
  }

  Result<database::Window> open_window(const database::Meter& meter, const RateLimit& limit) {
    TRY_LET(last, database::read_window(db_, meter));
    if (!last || last->began_at + limit.period <= event_.at) return database::Window{event_.at};
    // A clock that is set back neither lengthens the wait nor frees any uses.
    return database::Window{std::min(last->began_at, event_.at), last->uses};
  }

  Connection& db_;
  database::Owners owners_;
  SecretEvent event_;
};

std::string_view reason_of(const Error& error) {
  return error.code == Code::forbidden ? "key-revoked" : "secret-unavailable";
}

SecretAnswer refuse(SecretRefusal refusal) {
  refusal.explanation = fmt::format("The request was not sent: {}.", refusal.explanation);
  return {std::move(refusal)};
}

Result<SecretAnswer> fill_in(Connection& db, const Grants& grants, const Loan& loan,
                             const SecretRequest& request) {
  SecretAnswer answer;
  std::map<SecretId, std::string> newest;
  for (const auto* list : {&loan.hidden, &loan.used}) {
    for (const Secret* secret : *list) {
      if (newest.contains(secret->id)) continue;
      TRY_LET(values, database::read_values(db, *secret));
      newest[secret->id] = values.front();
      answer.hidden.insert(answer.hidden.end(), values.begin(), values.end());
    }
  }
  for (const Secret* secret : loan.in_own_headers) {
    answer.headers[secret->terms.header_name] =
        header_value(*secret, newest.at(secret->id), request.login);
  }
  for (const auto& [name, text] : loan.rule_headers) {
    answer.headers[name] = fill_references(text, [&](const std::string& reference) {
      return newest.at(grants.referenced.at(reference).id);
    });
  }
  for (const Secret* secret : loan.used) {
    answer.grants.push_back(grant_of(*secret));
    answer.limited |= secret->terms.limits_requests();
  }
  return answer;
}

Result<SecretAnswer> refuse_for_key(Occasion& occasion, const Loan& loan, const Error& error) {
  const auto& wanted = loan.used.empty() ? loan.hidden : loan.used;
  for (const Secret* secret : wanted) TRY(occasion.log(secret, reason_of(error)));
  if (wanted.empty()) TRY(occasion.log(nullptr, reason_of(error)));
  return egress::secrets_unavailable(error.message);
}

// "https://example.com:8443"
std::optional<SecretRequest> parse_origin(std::string_view text) {
  const bool secure = text.starts_with("https://");
  if (!secure && !text.starts_with("http://")) return std::nullopt;
  const auto parts = split(text.substr(text.find('/') + 2), ':');
  const auto host = egress::HostName::parse(parts.front());
  const auto port = parts.size() == 1 ? (secure ? egress::https_port : egress::http_port)
                                      : parse_integer<uint16_t>(parts.back()).value_or(0);
  if (!host || port == 0 || parts.size() > 2) return std::nullopt;
  return SecretRequest{*host, port, secure};
}

Result<std::string> text_to_fill(Connection& db, const ProjectId& project, const Secret& secret,
                                 WallTime now) {
  TRY(database::check_open(db, project));
  TRY_LET(values, database::read_values(db, secret));
  if (secret.terms.kind != SecretKind::totp) return values.front();
  TRY_LET(totp, Totp::parse(values.front()));
  return totp.code_at(now);
}

}  // namespace

Result<SecretAnswer> lend(Connection& db, const SandboxId& sandbox, const SecretRequest& request,
                          WallTime now) {
  TRY_LET(owners, database::owners_around(db, sandbox));
  if (owners.empty()) return egress::secrets_unavailable("the sandbox has ended");
  Occasion occasion(db, owners,
                    {.at = now,
                     .action = "use",
                     .who = "sandbox " + sandbox.str(),
                     .host = request.host.str(),
                     .port = request.port,
                     .method = printable(request.method, 32),
                     .path = printable(request.path, max_logged_bytes)});
  const auto rights = database::check_open(db, occasion.project()).and_then([&] {
    return database::read_rights(db, sandbox);
  });
  if (!rights) {
    // What is attached is known without the key, though what rules name is not.
    TRY_LET(attached, database::read_grants(db, sandbox, {}));
    return refuse_for_key(occasion, plan_loan({}, attached, request, now), rights.error());
  }

  TRY_LET(grants, database::read_grants(db, sandbox, rights->policy));
  const Loan loan = plan_loan(*rights, grants, request, now);
  for (const Denial& each : loan.denials) TRY(occasion.log(each.secret, each.reason, each.name));
  for (const Denial& each : loan.denials) {
    if (request.secure) return refuse({403, std::string(each.reason), each.explanation});
  }
  auto answer = fill_in(db, grants, loan, request);
  if (!answer) return refuse_for_key(occasion, loan, answer.error());
  TRY_LET(limit, occasion.use(loan.used));
  if (limit) return refuse(*limit);
  return answer;
}

Result<Result<std::string>> release(Connection& db, const Fill& fill, WallTime now) {
  using Outcome = Result<std::string>;
  TRY_LET(owners, database::owners_around(db, fill.sandbox));
  if (owners.empty()) return fail(Code::not_found, "the sandbox has ended");
  const auto origin = parse_origin(fill.origin);
  Occasion occasion(db, owners,
                    {.at = now,
                     .action = "fill",
                     .who = fill.who,
                     .host = origin ? origin->host.str() : printable(fill.origin, max_logged_bytes),
                     .port = origin ? origin->port : 0});
  TRY_LET(usable, database::read_usable(db, fill.sandbox));
  TRY_LET(secret, database::find_narrowest(db, owners, fill.name));
  const auto refused = [&](std::string_view reason, Error error) -> Result<Outcome> {
    TRY(occasion.log(secret ? &*secret : nullptr, reason, fill.name));
    return Result<Outcome>(tl::in_place, Failure(std::move(error)));
  };

  if (!secret || std::ranges::count(usable, fill.name, &Attachment::name) == 0) {
    return refused(
        "secret-missing",
        {Code::not_found, fmt::format("no secret {} is attached to the sandbox", fill.name)});
  }
  if (!origin) {
    return refused("secret-host",
                   {Code::forbidden, "the field's frame has no origin with a host name"});
  }
  if (const auto denial = judge_fill(*secret, *origin, fill.field, now)) {
    return refused(denial->reason, {Code::forbidden, denial->explanation});
  }
  Outcome text = text_to_fill(db, occasion.project(), *secret, now);
  if (!text) return refused(reason_of(text.error()), text.error());
  TRY_LET(limit, occasion.use({&*secret}));
  if (limit) text = Failure(Error{Code::exhausted, limit->explanation});
  return Result<Outcome>(tl::in_place, std::move(text));
}

}  // namespace airlock::vault
