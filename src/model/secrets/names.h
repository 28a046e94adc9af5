#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

// The ways in which a secret is named. Case never matters, and names are compared in lower case.
namespace airlock {

inline constexpr size_t max_attached_secrets = 64;

// The error does not quote the text, which may be a value that was put in the wrong place.
Result<std::string> parse_secret_name(std::string_view text);

// "NAME" or "VARIABLE=NAME": lets a sandbox use the secret.
struct Attachment {
  static Result<Attachment> parse(std::string_view typed);

  // Those that get its placeholder.
  std::set<std::string> variables() const;

  std::string typed;
  std::string name;
};

// What a guest has in place of the value.
std::string placeholder_for(std::string_view name);
std::vector<std::string> placeholders_in(std::string_view text);

// E2B's "${e2b.secrets.REFERENCE}", in the header of a rule.
std::string reference_to(std::string_view reference);
std::vector<std::string> references_in(std::string_view text);
std::string fill_references(std::string_view text,
                            const std::function<std::string(const std::string&)>& value_of);

}  // namespace airlock
