#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "model/ids.h"

namespace airlock {

// The organization and the project that every installation starts with.
inline constexpr std::string_view default_account_name = "default";

struct Project {
  ProjectId id;
  std::string name;          // Unique in the installation.
  std::string organization;  // Its name.
  WallTime created_at;
  std::optional<bool> durable;  // For its new sandboxes. None: as the settings say.
};

// What is known of a key once it has been handed out.
struct ApiKey {
  ApiKeyId id;
  std::string project;  // Its name.
  std::string name;
  std::string hint;  // "e2b_1a2b...9f0e"
  WallTime created_at;
};

// Whom a key speaks for.
struct Caller {
  std::optional<ProjectId> project;
  std::string name;  // For the audit log: "key ID" or "administrator".

  // The administrator belongs to no project, and so has no sandboxes.
  bool is_admin() const { return !project; }
};

std::string generate_api_key();
std::string generate_admin_key();
std::string generate_access_token();

// All that is stored of a key. Keys are random and long, so a fast hash is enough.
std::string hash_of_key(std::string_view key);
std::string hint_of_key(std::string_view key);

// For the name of an organization or a project; `field` is for the message.
Result<void> check_account_name(std::string_view field, std::string_view name);
Result<void> check_key_name(std::string_view name);

}  // namespace airlock
