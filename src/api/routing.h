#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/message.h"

// Where a request goes, decided from its head alone.
namespace airlock::api {

inline constexpr uint16_t envd_port = 49983;

struct Destination {
  enum class Kind { control, envd, preview };

  Kind kind = Kind::control;
  // As the client wrote it. If there is none, envd's token or signature finds the sandbox.
  std::optional<std::string> sandbox;
  uint16_t port = envd_port;
  bool by_host = false;

  bool operator==(const Destination&) const = default;
};

Result<Destination> destination_of(const net::RequestHead& request, std::string_view domain);

// In a pattern such as "/sandboxes/{}/logs", `{}` stands for one segment, and a last `*` for any
// number. Gives the segments that each `{}` stood for.
std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   const std::vector<std::string>& segments);

// HEAD is answered as GET is.
std::string_view method_of(const net::RequestHead& request);

}  // namespace airlock::api
