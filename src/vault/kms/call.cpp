#include "vault/kms/call.h"

#include "base/text.h"

namespace airlock::vault {
namespace {

constexpr size_t max_answer_bytes = 256 * KiB;

Task<Result<net::Response>> fetch(std::string url, Result<net::TlsTrust> trust,
                                  net::Request request, Deadline deadline) {
  if (!to_lower(url).starts_with("http://")) CO_TRY(trust);
  CO_TRY_LET(client, net::Client::for_url(url, {trust.value_or(net::TlsTrust{})}));
  co_return co_await client.fetch(std::move(request), deadline, max_answer_bytes);
}

}  // namespace

Task<Result<net::Response>> ask(std::string url, Result<net::TlsTrust> trust, net::Request request,
                                Deadline deadline) {
  auto response = co_await fetch(std::move(url), std::move(trust), std::move(request), deadline);
  if (response) co_return response;
  // The host's firewall gives Code::forbidden, which must not pass for a revocation.
  co_return fail(Code::unavailable, "{}{}", response.error().message,
                 response.error().code == Code::unauthenticated ? " (see kms.trust)" : "");
}

std::string text_at(const json::value& document, std::string_view pointer) {
  boost::system::error_code missing;
  const json::value* found = document.find_pointer(pointer, missing);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

json::value document_of(const net::Response& response) {
  auto object = parse_json_object(response.body);
  return object ? json::value(std::move(*object)) : json::value();
}

}  // namespace airlock::vault
