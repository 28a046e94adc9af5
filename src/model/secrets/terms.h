#pragma once

#include "base/json.h"
#include "model/secrets/secret.h"

// A secret's terms and value as callers write them. Every refusal names the field.
namespace airlock {

inline const std::vector<std::string_view> term_fields = {
    "kind", "hosts", "methods", "paths", "header", "basicUser", "expiresAt", "rateLimits"};

// What the object leaves out stays as in `earlier`. A limit that names no scope is for `own`.
Result<Terms> parse_terms(const json::object& object, Terms earlier, Scope own);
// Both parsers give the same terms back. They are stored so too.
json::object to_json(const Terms& terms);
// Holds them to no limit: a secret that could not be read could not be removed either.
Result<Terms> parse_stored_terms(const json::object& object, Scope own);

// Without the final line break that files and pipes add. The error never quotes the value.
Result<std::string> parse_secret_value(std::string_view text, SecretKind kind);
Result<void> check_secret_metadata(const Metadata& metadata);

}  // namespace airlock
