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

// SDKs switch their features on by this number.
inline constexpr auto envd_version = "0.6.13";

inline constexpr std::chrono::seconds v1_timeout = 15s;
inline constexpr std::chrono::seconds v2_timeout = 300s;

// What a route assumes for a field that is left out.
struct CreateDefaults {
  std::optional<std::string> template_name;  // None: it is required.
  std::optional<std::chrono::seconds> timeout;
};

struct ConnectOptions {
  control::ConnectSandbox connect;
  AskedSize size;
};

struct ListOptions {
  control::ListSandboxes list;
  std::optional<std::string> template_name;
};

Result<control::CreateSandbox> parse_create_options(const json::object& body,
                                                    const CreateDefaults& defaults);
Result<ConnectOptions> parse_connect_options(const json::object& body,
                                             std::optional<std::chrono::seconds> default_timeout);
Result<ListOptions> parse_list_options(const net::Query& query);

// These record their faults in `fields`.
std::optional<std::chrono::seconds> read_duration(Fields& fields, std::string_view name);
std::optional<std::chrono::seconds> read_retention(Fields& fields);
std::optional<bool> read_durability(Fields& fields);
// From a field that is false for the disk alone.
Contents read_contents(Fields& fields, std::string_view name);
// From the field `secrets`.
std::vector<Attachment> read_attachments(Fields& fields);

// Without a fallback the field is required.
Result<std::chrono::seconds> parse_duration(const json::object& body, std::string_view name,
                                            std::optional<std::chrono::seconds> fallback);

// A sandbox keeps its size for life.
Result<void> check_size(const AskedSize& asked, const Shape& shape);

json::value time_or_null(std::optional<WallTime> time);

// The answers to create and connect, to list, and to get.
json::object connection_json(const Sandbox& sandbox, std::string_view domain);
json::object listed_json(const SandboxDetail& detail);
json::object detail_json(const SandboxDetail& detail, std::string_view domain);

}  // namespace airlock::api
