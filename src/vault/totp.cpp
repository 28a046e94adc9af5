#include "vault/totp.h"

#include <openssl/hmac.h>

#include <array>

#include "base/text.h"
#include "net/message.h"

namespace airlock::vault {
namespace {

Result<std::string> from_base32(std::string_view text) {
  constexpr std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz234567";
  std::string bytes;
  uint32_t pending = 0;
  int bits = 0;
  for (const char letter : to_lower(text)) {
    if (letter == ' ' || letter == '-' || letter == '=') continue;
    const size_t value = alphabet.find(letter);
    if (value == std::string_view::npos) {
      return fail(Code::invalid_argument,
                  "value is neither a key in base32 nor an otpauth://totp/ link");
    }
    pending = (pending << 5U | value) & 0xffffU;
    bits += 5;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  // A code of six digits is easily given in place of the key.
  if (bytes.size() < 10) return fail(Code::invalid_argument, "value is too short for a TOTP key");
  return bytes;
}

}  // namespace

Result<Totp> Totp::parse(std::string_view text) {
  if (!to_lower(text).starts_with("otpauth://totp/")) {
    TRY_LET(key, from_base32(text));
    return Totp{key};
  }
  const auto query = net::Query::parse(text.substr(text.find('?') + 1));
  if (!query) return fail(Code::invalid_argument, "value is a link whose query cannot be read");
  TRY_LET(key, from_base32(query->get("secret").value_or("")));
  Totp totp{key, to_lower(query->get("algorithm").value_or("sha1")),
            parse_integer<int>(query->get("digits").value_or("6")).value_or(0),
            parse_integer<int32_t>(query->get("period").value_or("30")).value_or(0)};
  if (totp.algorithm != "sha1" && totp.algorithm != "sha256" && totp.algorithm != "sha512") {
    return fail(Code::invalid_argument, "value has an algorithm other than SHA1, SHA256 or SHA512");
  }
  if (totp.digits < 6 || totp.digits > 8 || totp.period_seconds < 1) {
    return fail(Code::invalid_argument, "value must have 6 to 8 digits, and a period above 0");
  }
  return totp;
}

std::string Totp::code_at(WallTime time) const {
  const auto step = static_cast<uint64_t>(unix_ms(time) / 1000 / period_seconds);
  std::array<uint8_t, 8> counter{};
  for (size_t at = 0; at < counter.size(); ++at) counter.at(at) = step >> (56 - 8 * at);
  std::array<uint8_t, EVP_MAX_MD_SIZE> mac{};
  unsigned length = 0;
  HMAC(EVP_get_digestbyname(algorithm.c_str()), key.data(), static_cast<int>(key.size()),
       counter.data(), counter.size(), mac.data(), &length);

  const size_t offset = mac.at(length - 1) & 0xfU;
  uint32_t number = 0;
  for (size_t at = 0; at < 4; ++at) number = number << 8U | mac.at(offset + at);
  const auto decimal = fmt::format("{:010}", number & 0x7fffffffU);
  return decimal.substr(decimal.size() - digits);
}

}  // namespace airlock::vault
