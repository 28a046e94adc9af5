#pragma once

#include "cli/client/commands.h"
#include "cli/client/remote.h"

namespace airlock::cli {

// Those that a reply lists, on stderr.
void tell_warnings(const json::value& reply);

// JSON carries only UTF-8, and nothing is changed silently to fit it.
Result<void> check_utf8(std::string_view what, std::string_view text);

// From the values of `flag`. A NAME alone takes our own value, and is left out if we have none.
Result<json::object> parse_variables(const std::vector<std::string>& words,
                                     std::string_view flag = "-e");

// Sets `field` to the size in MiB, if `flag` gave one.
Result<void> add_mebibytes(json::object& body, std::string_view field, std::string_view flag,
                           const std::optional<std::string>& size);

// From --cpus and --memory.
Result<void> add_size(json::object& body, const SizeOptions& size);

// A running sandbox, as a client reaches it.
struct RemoteSandbox {
  static Task<Result<RemoteSandbox>> create(Remote server, SandboxOptions options);
  static Task<Result<RemoteSandbox>> find(Remote server, std::string id);

  std::string e2b_route(std::string_view rest = "") const;
  std::string own_route(std::string_view rest) const;

  std::string id;
  Remote server;
  Remote guest;           // For the routes of processes and files.
  std::string workspace;  // Its name, if it has one.
};

}  // namespace airlock::cli
