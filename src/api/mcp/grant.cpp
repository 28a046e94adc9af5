#include "api/mcp/grant.h"

#include <algorithm>
#include <array>

#include "api/e2b/network_json.h"
#include "api/input.h"
#include "base/text.h"
#include "model/limits.h"

namespace airlock::api::mcp {
namespace {

constexpr size_t max_label_bytes = 128;
constexpr std::array<std::string_view, 9> options = {
    "label",  "template",        "allow",      "deny",         "internet",
    "secret", "public-previews", "max-output", "max-sandboxes"};

Result<void> check_names(const net::Query& query) {
  for (const auto& [name, value] : query) {
    if (std::ranges::count(options, name) == 0) {
      return fail(Code::invalid_argument, "{} is not an option of /mcp; those are {}",
                  printable(name, 64), join({options.begin(), options.end()}, ", "));
    }
    if (value.empty() || to_valid_utf8(value) != value) {
      return fail(Code::invalid_argument, "{} needs a value, in UTF-8", name);
    }
  }
  return ok();
}

Result<bool> read_switch(const net::Query& query, std::string_view name) {
  TRY_LET(choice, query_choice(query, name, {"false", "true"}));
  return choice == 1U;
}

Result<egress::Policy> read_network(const net::Query& query, const egress::Groups& groups) {
  const auto allow = query.all("allow");
  const auto deny = query.all("deny");
  TRY_LET(internet, read_switch(query, "internet"));
  if (!allow.empty() && internet == deny.empty()) {
    return fail(Code::invalid_argument, "allow goes alone, or with both internet and deny");
  }
  if (!deny.empty() && !internet && query.get("internet")) {
    return fail(Code::invalid_argument, "deny allows all else, so internet cannot be false");
  }
  return parse_network_update({{"allowOut", json::array(allow.begin(), allow.end())},
                               {"denyOut", json::array(deny.begin(), deny.end())},
                               {"allow_internet_access", internet || !deny.empty()}},
                              groups);
}

std::optional<std::string> excess_of(const egress::Policy& held, const egress::Policy& granted) {
  if (!held.header_rules.empty() || held.proxy) return "header rules or a proxy";
  const auto is_denied = [&](const egress::Cidr& range) {
    return std::ranges::count(held.deny, range) > 0;
  };
  if (held.open && !(granted.open && std::ranges::all_of(granted.deny, is_denied))) {
    return "more of the internet";
  }
  if (granted.open && granted.deny.empty()) return std::nullopt;
  for (const auto& rule : held.allow) {
    if (std::ranges::count(granted.allow, rule) == 0) return "the network rule " + to_text(rule);
  }
  return std::nullopt;
}

}  // namespace

Result<Grant> Grant::parse(const net::Query& query, const egress::Groups& groups) {
  TRY(check_names(query));
  TRY_LET(policy, read_network(query, groups));
  TRY_LET(is_public, read_switch(query, "public-previews"));
  TRY_LET(output, query_integer(query, "max-output", 1000, 1'000'000));
  TRY_LET(count, query_integer(query, "max-sandboxes", 1, max_sandboxes_per_page));
  Grant grant{.templates = query.all("template"),
              .network = std::move(policy),
              .public_previews = is_public};
  grant.label = std::string(query.get("label").value_or(grant.label));
  TRY(check_text("label", grant.label, max_label_bytes));
  if (grant.templates.empty()) grant.templates = {"base"};
  grant.max_output = output.value_or(grant.max_output);
  grant.max_sandboxes = count.value_or(grant.max_sandboxes);
  for (const auto& typed : query.all("secret")) {
    auto secret = Attachment::parse(typed);
    if (!secret) return wrap(secret.error(), "secret");
    grant.secrets.push_back(std::move(*secret));
  }
  return grant;
}

std::string Grant::describe() const {
  std::vector<std::string> rules;
  rules.reserve(network.allow.size());
  for (const auto& rule : network.allow) rules.push_back(to_text(rule));
  std::string text = network.open    ? "Sandboxes can reach the internet."
                     : rules.empty() ? "Sandboxes have no network, so nothing can be downloaded."
                                     : "Sandboxes can reach only: " + join(rules, "; ") + ".";
  std::vector<std::string> names;
  names.reserve(secrets.size());
  for (const auto& secret : secrets) names.push_back(secret.typed);
  if (!names.empty()) {
    text += fmt::format(
        " They can use these secrets: {}. The variable of that name holds a placeholder, and the "
        "real value is added outside the sandbox, to HTTPS requests for the secret's hosts.",
        join(names, ", "));
  }
  return text + " Only the user can change that, in the settings of this MCP server.";
}

std::optional<std::string> excess_of(const Holdings& holdings, const Grant& grant) {
  if (auto excess = excess_of(holdings.network, grant.network)) return excess;
  if (holdings.has_own_secrets) return "secrets of its own";
  for (const auto& secret : holdings.secrets) {
    if (std::ranges::count(grant.secrets, secret.name, &Attachment::name) == 0) {
      return "the secret " + secret.typed;
    }
  }
  if (holdings.public_previews && !grant.public_previews) return "public previews";
  return std::nullopt;
}

}  // namespace airlock::api::mcp
