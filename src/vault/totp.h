#pragma once

#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"

namespace airlock::vault {

// One-time codes as in RFC 6238.
struct Totp {
  // A key in base32, as sites show it, or the otpauth:// link of their QR code. The error never
  // quotes it.
  static Result<Totp> parse(std::string_view text);

  std::string code_at(WallTime time) const;

  std::string key;
  std::string algorithm = "sha1";
  int digits = 6;
  int64_t period_seconds = 30;
};

}  // namespace airlock::vault
