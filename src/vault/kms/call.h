#pragma once

#include "base/json.h"
#include "net/client.h"

// What the clients of the key services share.
namespace airlock::vault {

// For a whole wrap or unwrap, however many requests it takes.
inline constexpr Duration key_service_time = 10s;

// On a connection of its own, since calls are rare and a kept one may have died in silence.
// Whatever keeps the answer from us is Code::unavailable.
Task<Result<net::Response>> ask(std::string url, Result<net::TlsTrust> trust, net::Request request,
                                Deadline deadline);

// The text at a JSON pointer such as "/data/plaintext", or "" if there is none.
std::string text_at(const json::value& document, std::string_view pointer);

// Null if the body is not a JSON object.
json::value document_of(const net::Response& response);

}  // namespace airlock::vault
