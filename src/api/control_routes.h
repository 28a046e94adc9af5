#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/conversation.h"
#include "api/services.h"

// The routes that are called with an API key: E2B's control API, and Airlock's own.
namespace airlock::api {

struct ControlCall {
  Services& services;
  Conversation& client;
  Caller caller;
  std::vector<std::string> captures;  // What each `{}` of the route's path stood for.

  const net::Query& query() const { return client.request().query; }

  // For a route that takes a project's key.
  const ProjectId& project() const { return *caller.project; }

  // E2B's clients may send fields that are newer than we are. People who type them make slips, so
  // on Airlock's own routes any but these are refused.
  Task<Result<json::object>> read_body(std::vector<std::string_view> known) const;

  // The running sandbox that the first capture names. It is woken if it wakes on access.
  Task<Result<Sandbox>> sandbox() const;
};

Task<void> serve_control(Services& services, Conversation& client);

}  // namespace airlock::api
