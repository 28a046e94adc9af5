#include "vault/kms/transit_rules.h"

#include <algorithm>

#include "base/text.h"
#include "vault/kms/call.h"

namespace airlock::vault {
namespace {

constexpr size_t max_key_bytes = 512;
constexpr size_t max_quoted_bytes = 200;

bool is_segment(std::string_view text) {
  return text.find_first_not_of('.') != std::string_view::npos &&
         to_lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string::npos;
}

// Several faults come as a list on lines of their own.
std::string on_one_line(std::string_view text) {
  std::vector<std::string> lines;
  for (const auto line : split(text, '\n')) {
    if (!trim(line).empty()) lines.emplace_back(trim(line));
  }
  return printable(join(lines, " "), max_quoted_bytes);
}

}  // namespace

Result<std::string> transit_target(std::string_view key, std::string_view action) {
  if (key.empty() || key.size() > max_key_bytes ||
      !std::ranges::all_of(split(key, '/'), is_segment)) {
    return fail(Code::invalid_argument,
                "a key is named MOUNT/NAME or NAME, in letters, digits, dots, - and _");
  }
  const size_t slash = key.rfind('/');
  return fmt::format("/v1/{}/{}/{}",
                     slash == std::string_view::npos ? "transit" : key.substr(0, slash), action,
                     key.substr(slash + 1));
}

Refusal read_transit_refusal(const net::Response& response,
                             const std::vector<std::string>& secrets) {
  const std::string said = text_at(document_of(response), "/errors/0");
  const auto says = [&](std::string_view words) {
    return !words.empty() && said.find(words) != std::string::npos;
  };
  if (response.status == 400) {
    if (says("encryption key not found") || says(fmt::format("key type {}", impossible_key_type))) {
      return {Meaning::revoked, "the key does not exist"};
    }
    if (says("refusing to use soft-deleted key")) return {Meaning::revoked, "the key is deleted"};
    if (says("disallowed by policy (too old)")) {
      return {Meaning::revoked, "the key's min_decryption_version is above the version in use"};
    }
  }
  if (response.status == 403 && says("permission denied")) {
    return {Meaning::revoked_if_login_is_good,
            "the key is denied to this token, or does not exist"};
  }
  if (response.status == 404 && says("no handler for route") && says("route entry not found")) {
    return {Meaning::revoked_if_login_is_good, "the key's mount does not exist"};
  }
  const bool is_quotable = !said.empty() && std::ranges::none_of(secrets, says);
  return {Meaning::outage, fmt::format("the answer has status {}{}", response.status,
                                       is_quotable ? ": " + on_one_line(said) : "")};
}

bool shows_good_login(const net::Response& response) {
  return response.status == 200 && !text_at(document_of(response), "/data/type").empty();
}

}  // namespace airlock::vault
