#pragma once

#include <string>
#include <string_view>

#include "net/http1/framing.h"
#include "net/message.h"

// HTTP/1.1 heads, from text and to text. What two readers could frame differently is refused.
namespace airlock::net::http1 {

enum class Version { http10, http11 };
enum class Reuse { keep_alive, close, upgrade };

template <class Head>
struct Parsed {
  Head head;
  Framing framing;
  Version version = Version::http11;
  Reuse reuse = Reuse::keep_alive;
};

// A request whose target is left as it was sent, for whoever only passes it on.
struct RawRequest {
  std::string method;
  std::string target;
  Headers headers;
};

// `text` runs up to and including the empty line.
Result<Parsed<RawRequest>> parse_raw_request(std::string_view text);
Result<Parsed<RequestHead>> parse_request(std::string_view text);
Result<Parsed<ResponseHead>> parse_response(std::string_view text, std::string_view method);

Result<std::string> format_request(std::string_view method, std::string_view target,
                                   const Headers& headers, Framing framing,
                                   Reuse reuse = Reuse::keep_alive);
Result<std::string> format_response(const ResponseHead& head, Framing framing, Reuse reuse);

// For a status below 200.
Result<std::string> format_interim(const ResponseHead& head);

bool status_has_body(int status);

}  // namespace airlock::net::http1
