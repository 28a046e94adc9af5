#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "cli/client/commands.h"

// `airlock secret`, and `airlock audit --secrets`.
namespace airlock::cli {

// With neither, the project's.
struct SecretScope {
  std::optional<std::string> sandbox, organization;
};

// What is not given stays as it was.
struct TermOptions {
  std::vector<std::string> hosts, methods, paths, rates;
  std::optional<std::string> header, basic_user, kind, expires;
};

// As the route takes them.
Result<json::object> terms_of(const TermOptions& options, WallTime now);

// Reads the value from stdin.
Result<int> set_secret(const Layout& layout, const std::string& name, const SecretScope& scope,
                       const TermOptions& terms, Format format);
Result<int> list_secrets(const Layout& layout, const SecretScope& scope, Format format);
Result<int> remove_secrets(const Layout& layout, const SecretScope& scope,
                           const std::vector<std::string>& names);

// Each is NAME or VARIABLE=NAME. To detach, a NAME alone stands for every variable's.
Result<int> attach_secrets(const Layout& layout, const std::string& id,
                           const std::vector<std::string>& names);
Result<int> detach_secrets(const Layout& layout, const std::string& id,
                           const std::vector<std::string>& names);

Result<int> print_secret_audit(const Layout& layout, const AuditOptions& options, Format format);

}  // namespace airlock::cli
