#pragma once

#include <string>
#include <string_view>

#include "model/egress/judge.h"
#include "net/message.h"

// What happens to a request and its response on the way, in either version of HTTP.
namespace airlock::gateway {

struct Request {
  std::string method;
  std::string target;
  std::string authority;
  net::Headers headers;  // Without Host and pseudo-headers.

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

// What the gateway answers in the origin's place.
struct Refusal {
  int status = 403;
  std::string reason;
  std::string explanation;
  int64_t retry_after_seconds = 0;
};

Refusal refusal_of(const egress::Verdict& verdict);
Refusal malformed_request(std::string explanation);

// For a connection to the origin that could not be made, or has failed.
Refusal refusal_of(const Error& error, const egress::Destination& destination);

net::Response response_for(const Refusal& refusal);

// Gives the request as it is to be forwarded.
tl::expected<Request, Refusal> screen(const egress::Rights& rights,
                                      const egress::Destination& destination, Request request);

void screen_response(net::Headers& headers);

// Takes out the guest's copies first, however they are spelled.
void replace_header(net::Headers& headers, const std::string& name, const std::string& value);
// Servers and their front ends let some headers say which host, method or path is really meant.
void remove_host_overrides(net::Headers& headers);
void remove_request_overrides(net::Headers& headers);

}  // namespace airlock::gateway
