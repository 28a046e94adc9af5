#include "model/egress/decision.h"

#include "model/egress/judge.h"
#include "model/egress/path.h"
#include "model/egress/rule_text.h"

namespace airlock::egress {
namespace {

constexpr size_t max_word_bytes = 32;
constexpr size_t max_text_bytes = 256;

std::string plain(std::string_view bytes, size_t limit) {
  std::string text;
  for (const uint8_t c : bytes) {
    if (text.size() + 3 > limit) break;
    text += c > ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return text;
}

}  // namespace

json::object to_json(const Decision& decision) {
  return {{"time", to_rfc3339(decision.at)},
          {"allowed", decision.allowed},
          {"protocol", plain(decision.protocol, max_word_bytes)},
          {"host", plain(decision.host, max_text_bytes)},
          {"port", decision.port},
          {"method", plain(decision.method, max_word_bytes)},
          {"path", plain(decision.path, max_text_bytes)},
          {"reason", plain(decision.reason, max_word_bytes)},
          {"count", decision.count}};
}

Result<Decision> parse_decision(const json::object& object) {
  Fields fields(object);
  Decision decision{.at = parse_rfc3339(fields.required_string("time")).value_or(WallTime()),
                    .allowed = fields.boolean("allowed").value_or(false),
                    .protocol = plain(fields.required_string("protocol"), max_word_bytes),
                    .host = plain(fields.required_string("host"), max_text_bytes),
                    .port = static_cast<uint16_t>(fields.required_integer("port", 0, UINT16_MAX)),
                    .method = plain(fields.required_string("method"), max_word_bytes),
                    .path = plain(fields.required_string("path"), max_text_bytes),
                    .reason = plain(fields.required_string("reason"), max_word_bytes),
                    .count = static_cast<uint64_t>(fields.required_integer("count", 1, INT32_MAX))};
  TRY(fields.check());
  return decision;
}

std::optional<std::string> rule_that_allows(const Decision& refusal) {
  const auto host = parse_host(refusal.host);
  const bool by_request = refusal.reason == "request";
  if (!host || (refusal.reason != "not-listed" && !by_request)) return std::nullopt;
  if (refusal.protocol == "udp" && std::holds_alternative<HostName>(*host)) return std::nullopt;

  const Destination to{*host, refusal.protocol == "dns" ? https_port : refusal.port};
  const auto path = normal_path(refusal.path);
  if (by_request && !path) return std::nullopt;
  const auto rule = parse_rule(by_request ? rule_for(to, refusal.method, *path) : rule_for(to));
  return rule ? std::optional(to_text(*rule)) : std::nullopt;
}

}  // namespace airlock::egress
