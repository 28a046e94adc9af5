#pragma once

#include "api/routing.h"

namespace airlock::api {

// What logs and metrics say of a request. A path or a query may hold a key or a signature, so they
// have neither.
struct Subject {
  std::string_view method;  // One of a few.
  std::string_view route;   // One of a few: "/sandboxes/{}/pause", "preview", "other".
  std::string sandbox;      // An id, or empty.
  Destination::Kind kind = Destination::Kind::control;

  bool is_probe() const;
};

Subject subject_of(const net::RequestHead& request, const Destination& destination);

// The path of the row of control_routes.cpp that takes the request.
std::optional<std::string_view> control_route_of(const net::RequestHead& request);

// The client's own, if that is safe to repeat; or else a new one.
std::string request_id_for(const net::Headers& headers);

}  // namespace airlock::api
