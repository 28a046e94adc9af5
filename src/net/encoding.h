#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace airlock::net {

// Escapes all but letters, digits and -._~, so the result is safe as a path segment or in a query.
std::string percent_encode(std::string_view bytes);

// Nothing if a % is not followed by two hex digits. A + stays a +.
std::optional<std::string> percent_decode(std::string_view text);

// The standard alphabet, padded.
std::string base64_encode(std::string_view bytes);
void append_base64(std::string& out, std::string_view bytes);

// Takes the standard and the URL alphabet, padded or not, as protobuf's JSON does.
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace airlock::net
