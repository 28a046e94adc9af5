#pragma once

#include "base/json.h"
#include "model/sandbox.h"
#include "net/message.h"

// Who may see a preview, and what becomes of its headers on the way.
namespace airlock::api {

// From `network` in the body of a create.
Result<Previews> parse_previews(const json::object& body, bool public_by_default);
void add_previews(json::object& network, const Previews& previews);

// It says nothing of the access token that it is made from, so it can be given to a visitor.
std::string traffic_token(const Sandbox& sandbox);
Result<void> check_visitor(const Sandbox& sandbox, const net::Headers& headers);

bool asks_for_upgrade(const net::Headers& headers);

net::Headers headers_for_guest(net::Headers headers, const Previews& previews, uint16_t port,
                               bool secure);

// A preview that was named by headers, not by its host, is answered from the API's own origin.
enum class PreviewOrigin { own, the_apis };
net::Headers headers_for_visitor(net::Headers headers, PreviewOrigin origin);

}  // namespace airlock::api
