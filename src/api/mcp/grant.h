#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/egress/rule_text.h"
#include "model/secrets/names.h"
#include "net/message.h"

namespace airlock::api::mcp {

// What the person who connects a model allows it. It is the query of the URL, which comes with
// every request and which no tool's argument can add to.
struct Grant {
  static Result<Grant> parse(const net::Query& query, const egress::Groups& groups);

  // For the model.
  std::string describe() const;
  bool has_network() const { return network.open || !network.allow.empty(); }

  std::string label = "default";
  std::vector<std::string> templates;  // The first is the default.
  egress::Policy network;
  std::vector<Attachment> secrets;
  bool public_previews = false;
  size_t max_output = 20'000;
  size_t max_sandboxes = 10;
};

// What a sandbox has now.
struct Holdings {
  egress::Policy network;
  std::vector<Attachment> secrets;
  bool has_own_secrets = false;
  bool public_previews = false;
};

// Names something that it has and the grant lacks. Rules are compared whole, so one that is
// narrower than a granted rule counts too.
std::optional<std::string> excess_of(const Holdings& holdings, const Grant& grant);

}  // namespace airlock::api::mcp
