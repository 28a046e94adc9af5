#pragma once

#include "model/egress/secret_request.h"
#include "model/secrets/secret.h"

// Which secrets a request or a field gets, as pure functions.
namespace airlock {

// What a sandbox's names stand for: each for the narrowest secret that has it.
struct Grants {
  std::vector<Secret> attached;
  std::map<std::string, Secret> referenced;  // By its policy's rules.
};

// It changes when the secret's reach does, and not when its value does.
std::string grant_of(const Secret& secret);
void add_grants(egress::Rights& rights, const Grants& grants);

struct Denial {
  std::string name;
  const Secret* secret = nullptr;  // Null if there is none of that name.
  std::string_view reason;
  std::string explanation;
};

inline constexpr std::string_view cleartext_reason = "secret-cleartext";

// It points into the grants.
struct Loan {
  std::vector<const Secret*> in_own_headers;
  std::map<std::string, std::string> rule_headers;  // With their references yet to be filled.
  std::vector<const Secret*> used;                  // In either.
  std::vector<const Secret*> hidden;                // From the reply, whether used or not.
  std::vector<Denial> denials;  // In cleartext, the request passes without. Any other stops it.
};

Loan plan_loan(const egress::Rights& rights, const Grants& grants,
               const egress::SecretRequest& request, WallTime now);

enum class Field { password, text, other };

std::optional<Denial> judge_fill(const Secret& secret, const egress::SecretRequest& origin,
                                 Field field, WallTime now);

// One sentence for each secret that the sandbox asks for and could never use.
std::vector<std::string> warnings(const egress::Rights& rights, const Grants& grants);

}  // namespace airlock
