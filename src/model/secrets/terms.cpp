#include "model/secrets/terms.h"

#include <algorithm>

#include "model/egress/policy_json.h"
#include "model/egress/review.h"
#include "model/egress/rule_text.h"
#include "model/limits.h"

namespace airlock {
namespace {

using egress::array_of;
using Texts = std::vector<std::string>;

constexpr size_t max_listed = 64;
constexpr size_t max_rate_limits = 8;
constexpr auto coding_headers =
    std::to_array<std::string_view>({"accept-encoding", "grpc-accept-encoding",
                                     "connect-accept-encoding", "sec-websocket-extensions"});

bool is_control(char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == 0x7f; }

template <class Enum>
std::optional<Enum> find_name(const std::array<const char*, 3>& names, std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

std::optional<std::chrono::seconds> parse_rate_period(std::string_view text) {
  constexpr auto units = std::to_array<std::pair<std::string_view, std::chrono::seconds>>(
      {{"seconds", 1s}, {"minutes", 1min}, {"hours", 1h}, {"days", 24h}});
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto count = digits == 0 ? 1 : parse_integer<uint16_t>(text.substr(0, digits)).value_or(0);
  const auto unit = trim(text.substr(digits));
  for (const auto& [name, length] : units) {
    if (count > 0 && !unit.empty() && name.starts_with(unit)) return count * length;
  }
  return std::nullopt;
}

Result<RateLimit> parse_rate_limit(std::string_view typed, Scope own) {
  const std::string text = to_lower(typed);
  const size_t equals = text.find('=');
  const auto per = equals == std::string::npos
                       ? own
                       : find_name<Scope>(scope_names, trim(text.substr(0, equals)));
  const auto parts = split(std::string_view(text).substr(equals + 1), '/');
  const int64_t uses = parse_integer<int32_t>(trim(parts.front())).value_or(0);
  const auto period = parse_rate_period(trim(parts.back()));
  if (per && parts.size() == 2 && uses > 0 && period) return RateLimit{*per, uses, *period};
  return fail(Code::invalid_argument,
              R"("{}" is not a limit such as "60/m", "sandbox=5/10s" or "project=1000/h")",
              printable(typed, 64));
}

Result<void> read_rate_limits(const Texts& typed, Scope own, Terms& terms) {
  terms.rate_limits.clear();
  for (const auto& text : typed) {
    TRY_LET(limit, parse_rate_limit(text, own));
    if (std::ranges::count(terms.rate_limits, limit) == 0) terms.rate_limits.push_back(limit);
  }
  return ok();
}

Result<void> read_hosts(const Texts& typed, Terms& terms) {
  TRY_LET(rules, egress::parse_rules(typed, {}));
  for (const egress::Rule& rule : rules) {
    if (std::holds_alternative<egress::HostPattern>(rule.target) && !rule.pass_through) continue;
    return fail(Code::invalid_argument,
                "\"{}\" is not a host name: a secret goes only where a certificate proves one",
                to_text(rule));
  }
  terms.hosts = std::move(rules);
  return ok();
}

// Methods and paths are held to the syntax of a rule, by being read as parts of one.
Result<void> read_parts(const Texts& typed, Texts egress::Rule::* part, Texts& into) {
  const bool is_method = part == &egress::Rule::methods;
  into.clear();
  for (const auto& text : typed) {
    const auto rule = egress::parse_rule(is_method ? text + " a.test" : "a.test " + text);
    if (!rule || (is_method ? rule->methods.empty() : !text.starts_with('/'))) {
      return fail(Code::invalid_argument, "\"{}\" is not {}", printable(text, 64),
                  is_method ? "a method" : "a path such as /v1/users");
    }
    // "/" takes in every path.
    const Texts parts = ((*rule).*part).empty() ? Texts{"/"} : (*rule).*part;
    into.insert(into.end(), parts.begin(), parts.end());
  }
  if (std::ranges::count(into, "/") > 0) into.clear();
  return ok();
}

Result<void> read_header(std::string_view text, Terms& terms) {
  const size_t colon = text.find(':');
  terms.header_name = trim(text.substr(0, colon));
  terms.header_value = colon == std::string_view::npos ? "{}" : trim(text.substr(colon + 1));
  terms.basic_user.reset();
  TRY(egress::check_header(terms.header_name, terms.header_value));
  if (terms.header_value.find("{}") != std::string::npos) return ok();
  return fail(Code::invalid_argument, "it needs {{}} where the value goes");
}

Result<void> read_basic_user(const std::string& user, Terms& terms) {
  if (user.size() > 256 || user.find(':') != std::string::npos ||
      std::ranges::any_of(user, is_control)) {
    return fail(Code::invalid_argument, "it has up to 256 bytes, with no colon or line break");
  }
  terms.header_name = "Authorization";
  terms.header_value = "Basic {}";
  terms.basic_user = user;
  return ok();
}

void read_terms(Fields& fields, Scope own, Terms& terms) {
  const auto take = [&](std::string_view name, const Result<void>& read) {
    if (!read) fields.reject(name, "is not valid: " + read.error().message);
  };
  const auto take_list = [&](std::string_view name, const auto& read) {
    const Texts typed = fields.strings(name);
    if (fields.has(name)) take(name, read(typed));
  };
  if (const auto name = fields.string("kind")) {
    const auto kind = find_name<SecretKind>(secret_kind_names, *name);
    if (!kind) fields.reject("kind", "must be header, password or totp");
    terms.kind = kind.value_or(terms.kind);
  }
  take_list("hosts", [&](const Texts& typed) { return read_hosts(typed, terms); });
  take_list("methods", [&](const Texts& typed) {
    return read_parts(typed, &egress::Rule::methods, terms.methods);
  });
  take_list("paths", [&](const Texts& typed) {
    return read_parts(typed, &egress::Rule::path_prefixes, terms.path_prefixes);
  });
  take_list("rateLimits", [&](const Texts& typed) { return read_rate_limits(typed, own, terms); });
  if (const auto text = fields.string("header")) take("header", read_header(*text, terms));
  if (const auto user = fields.string("basicUser"))
    take("basicUser", read_basic_user(*user, terms));
  if (const auto time = fields.string("expiresAt")) {
    terms.expires_at = parse_rfc3339(*time);
    if (!terms.expires_at && *time != "never") {
      fields.reject("expiresAt", "must be a time like 2026-01-02T03:04:05Z, or never");
    }
  }
  if (terms.kind != SecretKind::header && terms.limits_requests()) {
    fields.reject("kind", "is for a browser, which goes by origins: leave out methods and paths");
  }
}

// One entry can stand for many, so they are counted once they have been read.
void review_lists(Fields& fields, const Terms& terms) {
  const auto bound = [&](std::string_view name, size_t count) {
    if (fields.has(name) && count > max_listed)
      fields.reject(name, fmt::format("can list {} at most", max_listed));
  };
  bound("hosts", terms.hosts.size());
  bound("methods", terms.methods.size());
  bound("paths", terms.path_prefixes.size());
}

void review_hosts(Fields& fields, const Terms& terms) {
  for (const auto& typed : fields.strings("hosts")) {
    const std::string text = to_lower(typed);
    if (text.find("http://") == std::string::npos && text.find("ws://") == std::string::npos)
      continue;
    fields.reject("hosts", fmt::format("has \"{}\", but a secret goes only over HTTPS",
                                       printable(typed, 128)));
  }
  for (const egress::Rule& rule : terms.hosts) {
    if (std::max(rule.path_prefixes.size(), rule.ports.size()) > max_listed) {
      fields.reject("hosts",
                    fmt::format("can list {} paths and ports at most for each", max_listed));
    } else if (!egress::warnings(egress::Policy{.allow = {rule}}).empty()) {
      fields.reject(
          "hosts",
          fmt::format("has \"{}\", which takes in hosts that anybody can rent: name each host",
                      to_text(rule)));
    }
  }
}

void review_header(Fields& fields, const Terms& terms) {
  if (terms.header_value.find("{}") != terms.header_value.rfind("{}")) {
    fields.reject("header", "can have {} only once");
  }
  if (std::ranges::count(coding_headers, to_lower(terms.header_name)) > 0) {
    fields.reject("header",
                  fmt::format("cannot be {}, which the gateway sets so that it can mask replies",
                              terms.header_name));
  }
}

}  // namespace

std::string RateLimit::str() const {
  const auto [unit, length] = period % 24h == 0s    ? std::pair('d', std::chrono::seconds(24h))
                              : period % 1h == 0s   ? std::pair('h', std::chrono::seconds(1h))
                              : period % 1min == 0s ? std::pair('m', std::chrono::seconds(1min))
                                                    : std::pair('s', 1s);
  return fmt::format("{}={}/{}{}", to_string(per), uses,
                     period == length ? "" : std::to_string(period / length), unit);
}

Result<Terms> parse_terms(const json::object& object, Terms earlier, Scope own) {
  Terms terms = std::move(earlier);
  Fields fields(object);
  if (fields.strings("rateLimits").size() > max_rate_limits) {
    return fail(Code::invalid_argument, "rateLimits can list {} at most", max_rate_limits);
  }
  read_terms(fields, own, terms);
  TRY(fields.check());
  review_lists(fields, terms);
  if (fields.has("hosts")) review_hosts(fields, terms);
  if (fields.has("header")) review_header(fields, terms);
  TRY(fields.check());
  return terms;
}

Result<Terms> parse_stored_terms(const json::object& object, Scope own) {
  Terms terms;
  Fields fields(object);
  read_terms(fields, own, terms);
  TRY(fields.check());
  return terms;
}

json::object to_json(const Terms& terms) {
  Texts limits;
  for (const RateLimit& limit : terms.rate_limits) limits.push_back(limit.str());
  json::object object{
      {"kind", to_string(terms.kind)},
      {"hosts", to_json(terms.hosts)},
      {"methods", array_of(terms.methods)},
      {"paths", array_of(terms.path_prefixes)},
      {"expiresAt", terms.expires_at ? json::value(to_rfc3339(*terms.expires_at)) : json::value()},
      {"rateLimits", array_of(limits)}};
  if (terms.kind != SecretKind::header) return object;
  object["header"] = terms.header_name + ": " + terms.header_value;
  if (terms.basic_user) object["basicUser"] = *terms.basic_user;
  return object;
}

Result<std::string> parse_secret_value(std::string_view text, SecretKind kind) {
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  if (text.find_first_of("\r\n") != std::string_view::npos) {
    return fail(Code::invalid_argument, "value holds a line break");
  }
  if (kind != SecretKind::password) text = trim(text);
  if (std::ranges::any_of(text, is_control)) {
    return fail(Code::invalid_argument, "value holds a control character");
  }
  if (text.empty()) return fail(Code::invalid_argument, "value is empty");
  if (text.size() > max_secret_bytes) {
    return fail(Code::invalid_argument, "value is longer than {}", human_size(max_secret_bytes));
  }
  return std::string(text);
}

Result<void> check_secret_metadata(const Metadata& metadata) {
  constexpr size_t max_pairs = 32;
  constexpr size_t max_bytes = 8 * KiB;
  size_t bytes = 0;
  for (const auto& [key, value] : metadata) bytes += key.size() + value.size();
  if (metadata.size() <= max_pairs && bytes <= max_bytes) return ok();
  return fail(Code::invalid_argument, "metadata has at most {} pairs, of {} in all", max_pairs,
              human_size(max_bytes));
}

}  // namespace airlock
