#include "storage/objects/s3/web_identity.h"

#include <algorithm>
#include <pugixml.hpp>

#include "base/file.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "base/workers.h"
#include "net/encoding.h"

namespace airlock::storage::s3 {
namespace {

constexpr Duration sts_time = 5s;
constexpr Duration pause_after_failure = 1s;
constexpr Duration pause_while_still_good = 30s;
constexpr size_t max_token_bytes = 64 * KiB;
constexpr size_t max_answer_bytes = 256 * KiB;

bool is_one_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

std::string endpoint_of_sts(const Environment& variable, const std::string& region) {
  for (const char* name : {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}) {
    std::string url(trim(variable(name)));
    while (url.ends_with('/')) url.pop_back();
    if (!url.empty()) return url;
  }
  if (region.empty()) return "https://sts.amazonaws.com";
  return endpoint_at_aws("sts", region);
}

net::Request request_for(const WebIdentity& identity, std::string_view token) {
  net::Request request{.method = "POST"};
  request.headers.set("Content-Type", "application/x-www-form-urlencoded");
  request.body = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&"
      "WebIdentityToken={}",
      net::percent_encode(identity.role), net::percent_encode(identity.session_name),
      net::percent_encode(token));
  return request;
}

}  // namespace

Result<std::optional<WebIdentity>> find_web_identity(const Environment& variable,
                                                     const std::string& region) {
  const auto given = [&](const char* name) { return std::string(trim(variable(name))); };
  WebIdentity identity{given("AWS_WEB_IDENTITY_TOKEN_FILE"), given("AWS_ROLE_ARN"),
                       given("AWS_ROLE_SESSION_NAME"), endpoint_of_sts(variable, region)};
  if (identity.token_file.empty() && identity.role.empty()) return std::nullopt;
  if (!identity.token_file.starts_with('/') || !identity.role.starts_with("arn:")) {
    return fail(Code::invalid_argument,
                "a web identity needs an absolute path in AWS_WEB_IDENTITY_TOKEN_FILE and an ARN "
                "in AWS_ROLE_ARN");
  }
  const std::string& url = identity.endpoint;
  if (!(url.starts_with("https://") || url.starts_with("http://")) || url.find('@') != url.npos) {
    return fail(Code::invalid_argument,
                "AWS_ENDPOINT_URL_STS must look like https://host or http://host:port");
  }
  if (identity.session_name.empty()) identity.session_name = "airlock";
  return identity;
}

Task<Result<Credentials>> AssumedRole::credentials() {
  while (is_asking_ && !is_good()) co_await answered_.wait();
  const bool is_due = !grant_ || wall_now() >= grant_->renew_at;
  if (is_due && !is_asking_ && steady_now() >= next_try_) {
    is_asking_ = true;
    const OnExit done([this] {
      is_asking_ = false;
      answered_.notify_all();
    });
    if (auto grant = co_await ask()) {
      grant_ = std::move(*grant);
      co_return grant_->credentials;
    } else {
      trouble_ = {Code::unavailable, fmt::format("assume the role {}: {}",
                                                 printable(identity_.role), grant.error().message)};
    }
    next_try_ = deadline_in(pause_after_failure);
    if (is_good()) {
      log::warn("{}; the earlier credentials serve for now", trouble_.message);
      grant_->renew_at = std::min(grant_->expires_at, std::chrono::floor<std::chrono::milliseconds>(
                                                          wall_now() + pause_while_still_good));
    }
  }
  if (is_good()) co_return grant_->credentials;
  co_return Failure(trouble_);
}

void AssumedRole::forget(const Credentials& refused) {
  if (grant_ && grant_->credentials.key_id == refused.key_id) grant_.reset();
}

// The file is read each time, as its token is replaced before it expires.
Task<Result<AssumedRole::Grant>> AssumedRole::ask() const {
  CO_TRY_LET(token,
             co_await offload([this] { return read_file(identity_.token_file, max_token_bytes); }));
  CO_TRY_LET(client, net::Client::for_url(identity_.endpoint, {trust_}));
  CO_TRY_LET(response, co_await client.fetch(request_for(identity_, trim(token)),
                                             patient_deadline(sts_time), max_answer_bytes));
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  if (response.status != 200) {
    // Its own words are left out: they can quote the token.
    const auto error = document.child("ErrorResponse").child("Error");
    co_return fail(Code::unavailable, "STS answered HTTP {} {}", response.status,
                   printable(error.child_value("Code"), 64));
  }
  const auto given = document.first_element_by_path(
      "AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials");
  const auto text = [&](const char* name) { return std::string(trim(given.child_value(name))); };
  Credentials credentials{text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken")};
  const auto expires_at = parse_rfc3339(text("Expiration"));
  if (!expires_at || !is_one_word(credentials.key_id) || !is_one_word(credentials.secret) ||
      !is_one_word(credentials.session_token)) {
    co_return fail(Code::unavailable, "STS's answer has no credentials");
  }
  const WallTime now = wall_now();
  if (*expires_at <= now) {
    co_return fail(Code::unavailable,
                   "STS's credentials have expired: is this host's clock right?");
  }
  co_return Grant{std::move(credentials), now + (*expires_at - now) / 2, *expires_at};
}

}  // namespace airlock::storage::s3
