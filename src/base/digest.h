#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

struct evp_md_ctx_st;

namespace airlock {

// These return the 32 bytes themselves; to_hex() makes them readable.
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
Result<std::string> sha256_of_file(const std::string& path);

// For bytes that come in pieces.
class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// The reverse of to_hex().
std::optional<std::string> from_hex(std::string_view text);

// Takes the same time wherever the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

}  // namespace airlock
