#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/json.h"
#include "control/sandboxes.h"
#include "net/message.h"

// Sandboxes as E2B's control API writes them. Fields that E2B does not know either are passed over,
// as E2B does; those that it knows and Airlock lacks are refused unless they ask for nothing.
namespace airlock::api {

// What a route assumes for a field that is left out.
struct CreateDefaults {
  std::optional<std::string> template_name;  // None: it is required.
  std::optional<std::chrono::seconds> timeout;
};

struct AskedSize {
  std::optional<int64_t> cpu_count;
  std::optional<int64_t> memory_mib;

  bool is_given() const { return cpu_count || memory_mib; }
};

struct CreateOptions {
  control::CreateSandbox sandbox;
  AskedSize size;
};

struct ConnectOptions {
  std::chrono::seconds timeout;
  AskedSize size;
};

struct ListOptions {
  control::ListSandboxes list;
  std::optional<std::string> template_name;
  bool wants_running = true;
};

Result<CreateOptions> parse_create_options(const json::object& body,
                                           const CreateDefaults& defaults);
Result<ConnectOptions> parse_connect_options(const json::object& body,
                                             std::optional<std::chrono::seconds> default_timeout);
Result<ListOptions> parse_list_options(const net::Query& query);

// Without a fallback the field is required.
Result<std::chrono::seconds> parse_duration(const json::object& body, std::string_view name,
                                            std::optional<std::chrono::seconds> fallback);

// Only a template's own size can be had.
Result<void> check_size(const AskedSize& asked, const Shape& shape);

// The answers to create and connect, to list, and to get.
json::object connection_json(const Sandbox& sandbox, std::string_view domain);
json::object listed_json(const SandboxDetail& detail);
json::object detail_json(const SandboxDetail& detail, std::string_view domain);

}  // namespace airlock::api
