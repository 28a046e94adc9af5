#include "model/account.h"

#include "base/digest.h"

namespace airlock {
namespace {

constexpr size_t max_account_name_length = 63;
constexpr size_t max_key_name_bytes = 128;

}  // namespace

// Some E2B clients refuse a key of any other form.
std::string generate_api_key() { return "e2b_" + to_hex(random_bytes(20)); }
std::string generate_admin_key() { return "admin_" + to_hex(random_bytes(20)); }
std::string generate_access_token() { return to_hex(random_bytes(32)); }

std::string hash_of_key(std::string_view key) { return to_hex(sha256(key)); }

std::string hint_of_key(std::string_view key) {
  return fmt::format("{}...{}", key.substr(0, 8), key.substr(key.size() - 4));
}

Result<void> check_account_name(std::string_view field, std::string_view name) {
  if (name.empty() || name.size() > max_account_name_length || name[0] == '-' || name[0] == '_' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string_view::npos) {
    return fail(Code::invalid_argument,
                "{} must be 1 to {} lower-case letters, digits, \"-\" and \"_\", and begin with a "
                "letter or a digit",
                field, max_account_name_length);
  }
  return ok();
}

Result<void> check_key_name(std::string_view name) {
  if (name.size() > max_key_name_bytes || printable(name) != name) {
    return fail(Code::invalid_argument, "name must be one line of text, of at most {} bytes",
                max_key_name_bytes);
  }
  return ok();
}

}  // namespace airlock
