#pragma once

#include "model/secrets/secret.h"

namespace airlock {

// One line of the audit log of secrets and keys. What does not apply is empty, or 0.
struct SecretEvent {
  int64_t number = 0;  // Later ones have higher numbers.
  WallTime at;
  std::string action;
  std::string who;
  std::string refusal;  // A stable word, such as "secret-expired".
  std::string project;
  std::string sandbox;
  std::string secret;  // Its name, or that of a key.
  std::string secret_id;
  std::string scope;
  int64_t version = 0;
  std::string host;
  int64_t port = 0;
  std::string method;
  std::string path;  // Without its query.

  void describe(const Secret& subject) {
    secret = subject.spelling;
    secret_id = subject.public_id();
    scope = to_string(subject.owner.scope);
    version = subject.version;
  }
};

struct SecretEventQuery {
  std::optional<ProjectId> project;  // None: of all, and of organizations.
  std::optional<SandboxId> sandbox;
  bool only_refusals = false;
  ListOrder order = ListOrder::newest_first;
  std::optional<int64_t> past;  // The number of the last that was seen.
  size_t limit = 1000;
};

}  // namespace airlock
