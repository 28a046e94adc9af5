#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::gateway {

inline constexpr char tls_handshake_record = 0x16;

struct ClientHello {
  std::optional<std::string> server_name;  // As it was sent.
  std::vector<std::string> protocols;      // ALPN
  bool has_ech = false;                    // It may hide another name.
  bool operator==(const ClientHello&) const = default;
};

// Puts a ClientHello together from however many reads and records it was cut into. OpenSSL cannot
// do this for us: a hello that passes through must be judged with nothing answered.
class HelloReader {
 public:
  static constexpr size_t max_hello_bytes = 16 << 10;

  // Gives nothing while it needs more.
  Result<std::optional<ClientHello>> take(std::string_view bytes);

  // All that it was given.
  const std::string& raw() const { return raw_; }

 private:
  std::string raw_;
  size_t next_record_ = 0;
  std::string message_;
};

}  // namespace airlock::gateway
