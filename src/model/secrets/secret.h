#pragma once

#include <array>

#include "model/egress/policy.h"
#include "model/sandbox.h"

// All that is known of a secret but its value. docs/secrets.md explains it.
namespace airlock {

inline constexpr std::string_view secret_id_prefix = "sec_";
inline constexpr size_t max_secret_bytes = 16 << 10;
inline constexpr size_t max_secrets_per_owner = 1000;
// Earlier values are kept only so that their echoes are still masked.
inline constexpr int64_t secret_versions_kept = 3;

enum class Scope { organization, project, sandbox };  // Widest first.
enum class SecretKind { header, password, totp };

inline constexpr std::array scope_names = {"organization", "project", "sandbox"};
inline constexpr std::array secret_kind_names = {"header", "password", "totp"};

inline std::string to_string(Scope scope) { return scope_names.at(static_cast<size_t>(scope)); }
inline std::string to_string(SecretKind kind) {
  return secret_kind_names.at(static_cast<size_t>(kind));
}

// So many uses in each period, by each organization, project or sandbox.
struct RateLimit {
  Scope per = Scope::project;
  int64_t uses = 0;
  std::chrono::seconds period{};

  std::string str() const;
  bool operator==(const RateLimit&) const = default;
};

// Where a value may go, and how.
struct Terms {
  SecretKind kind = SecretKind::header;
  std::vector<egress::Rule> hosts;  // Empty if E2B's route made it: then a rule names them.
  std::vector<std::string> methods;
  std::vector<std::string> path_prefixes;
  std::string header_name = "Authorization";
  std::string header_value = "Bearer {}";
  std::optional<std::string> basic_user;
  std::optional<WallTime> expires_at;
  std::vector<RateLimit> rate_limits;

  bool limits_requests() const {
    return !methods.empty() || !path_prefixes.empty() ||
           std::ranges::any_of(hosts, &egress::Rule::limits_requests);
  }
  bool operator==(const Terms&) const = default;
};

struct SecretOwner {
  Scope scope = Scope::project;
  std::string id;                    // An organization's is its name.
  std::optional<ProjectId> project;  // Whose key it is under. None: the installation's.
};

struct Secret {
  SecretId id;
  SecretOwner owner;
  std::string name;
  std::string spelling;  // The name as it was typed.
  std::string alias;     // If it has one, a rule can refer to it by that alone.
  int64_t version = 0;
  Terms terms;
  Metadata metadata;
  WallTime created_at;
  WallTime updated_at;

  std::string public_id() const { return std::string(secret_id_prefix) + id.str(); }
  const std::string& reference() const { return alias.empty() ? name : alias; }
};

}  // namespace airlock
