#include "vault/headers.h"

#include "model/secrets/names.h"
#include "net/encoding.h"

namespace airlock::vault {
namespace {

std::optional<std::string> login_with(const Secret& secret, const std::string& value,
                                      std::string_view login) {
  const Terms& terms = secret.terms;
  if (to_lower(terms.header_name) != "authorization") return std::nullopt;
  if (terms.basic_user) return *terms.basic_user + ":" + value;
  if (to_lower(terms.header_value) == "basic {}" && value.find(':') != std::string::npos) {
    return value;
  }
  const size_t colon = login.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string user(login.substr(0, colon));
  const std::string password(login.substr(colon + 1));
  if (password == placeholder_for(secret.name)) return user + ":" + value;
  if (user == placeholder_for(secret.name)) return value + ":" + password;
  return std::nullopt;
}

}  // namespace

std::string header_value(const Secret& secret, const std::string& value, std::string_view login) {
  if (const auto filled = login_with(secret, value, login)) {
    return "Basic " + net::base64_encode(*filled);
  }
  std::string text = secret.terms.header_value;
  return text.replace(text.find("{}"), 2, value);
}

}  // namespace airlock::vault
