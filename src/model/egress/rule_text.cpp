#include "model/egress/rule_text.h"

#include <idn2.h>

#include <algorithm>
#include <memory>
#include <set>

#include "base/text.h"
#include "model/egress/path.h"

namespace airlock::egress {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view pass_through_word = "pass-through";
constexpr std::string_view known_methods =
    "GET HEAD POST PUT PATCH DELETE OPTIONS QUERY PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK "
    "REPORT";

template <class... Args>
Failure refuse(fmt::format_string<Args...> why, Args&&... args) {
  return fail(Code::invalid_argument, why, std::forward<Args>(args)...);
}

// Web pages and word processors add no-break and zero-width spaces.
std::vector<std::string> words_of(std::string_view typed) {
  std::string text(typed);
  for (const std::string_view space : {"\t", "\r", "\n", "\u00a0", "\u200b", "\ufeff"}) {
    for (size_t at = 0; (at = text.find(space, at)) != npos;) text.replace(at, space.size(), " ");
  }
  std::vector<std::string> words;
  for (const auto word : split(text, ' ')) {
    if (word.empty()) continue;
    const bool continues_list = !words.empty() && words.back().ends_with(',');
    (continues_list ? words.back() : words.emplace_back()) += word;
  }
  return words;
}

Result<HostName> parse_international(std::string_view text) {
  if (std::ranges::all_of(text, [](uint8_t c) { return c < 0x80; }) || text.find('\0') != npos) {
    return HostName::parse(text);
  }
  uint8_t* ascii = nullptr;
  const int error = idn2_lookup_u8(reinterpret_cast<const uint8_t*>(std::string(text).c_str()),
                                   &ascii, IDN2_NONTRANSITIONAL | IDN2_NFC_INPUT);
  const std::unique_ptr<uint8_t, decltype(&idn2_free)> owned(ascii, &idn2_free);
  if (error != IDN2_OK) return refuse("it is not a host name: {}", idn2_strerror(error));
  return HostName::parse(reinterpret_cast<const char*>(ascii));
}

Result<HostPattern> parse_pattern(std::string_view text) {
  const bool beneath = text.starts_with("*.");
  if (beneath) text.remove_prefix(2);
  if (text.find('*') != npos) return refuse("a * goes only at the start, as in *.example.com");
  if (text.starts_with('.')) return refuse("for the hosts under a name, write *.example.com");
  if (text.find(',') != npos) return refuse("a rule names one host: give one rule for each");
  TRY_LET(name, parse_international(text));
  return HostPattern{std::move(name), beneath};
}

Result<std::vector<uint16_t>> parse_ports(std::string_view text) {
  std::set<uint16_t> ports;
  for (const auto each : split(text, ',')) {
    const auto port = parse_integer<uint16_t>(each);
    if (!port || *port == 0) return refuse("\"{}\" is not a port from 1 to 65535", printable(each));
    ports.insert(*port);
  }
  return std::vector(ports.begin(), ports.end());
}

Result<std::vector<std::string>> parse_methods(std::string_view text) {
  const auto known = split(known_methods, ' ');
  std::set<std::string> methods;
  for (const auto each : split(text, ',')) {
    const auto found = std::ranges::find(known, to_lower(each), to_lower);
    if (found == known.end()) {
      return refuse("\"{}\" is not a method such as GET, and a rule names one host",
                    printable(each, 64));
    }
    methods.emplace(*found);
  }
  return std::vector(methods.begin(), methods.end());
}

struct Parts {
  std::string_view host;
  std::string_view ports;  // With the colon.
  std::string_view path;
};

Result<Parts> take_apart(std::string_view word) {
  const size_t scheme = word.find("://");
  const bool is_url = scheme < word.find('/');
  if (is_url) {
    const auto name = to_lower(word.substr(0, scheme));
    if (name != "http" && name != "https" && name != "ws" && name != "wss") {
      return refuse("for a protocol other than HTTP, write HOST:PORT");
    }
    word.remove_prefix(scheme + 3);
  }
  if (word.substr(0, word.find('/')).find('@') != npos) return refuse("it holds a user's name");
  if (!is_url && IpAddress::parse(word.substr(0, word.find('/'))) &&
      word.find(':') < word.find('/'))
    return Parts{word};

  // In a URL, digits after an address are a path. Elsewhere they are the length of a range.
  size_t end = std::min(word.find_first_of(":/"), word.size());
  const bool has_bits = !is_url && word.substr(end).starts_with('/') &&
                        word.find_first_of("0123456789", end) == end + 1 &&
                        IpAddress::parse(word.substr(0, end));
  if (has_bits) end = std::min(word.find(':'), word.size());
  Parts parts{word.substr(0, end)};
  if (word.starts_with('[')) {
    if (word.find(']') == npos) return refuse("it has a [ without a ]");
    end = word.find(']') + 1;
    parts.host = word.substr(1, end - 2);
  }
  const auto rest = word.substr(end);
  parts.ports = rest.substr(0, rest.find('/'));
  parts.path = rest.substr(parts.ports.size());
  if (!parts.ports.empty() && !parts.ports.starts_with(':')) return refuse("text follows the ]");
  return parts;
}

Result<Rule> rule_for_host(std::string_view host) {
  if (host.find(':') != npos || IpAddress::parse(host.substr(0, host.find('/')))) {
    TRY_LET(range, Cidr::parse(host));
    return Rule{range};
  }
  TRY_LET(pattern, parse_pattern(host));
  return Rule{std::move(pattern)};
}

Result<void> add_path(Rule& rule, std::string_view typed) {
  if (typed.ends_with("/*")) typed.remove_suffix(1);
  if (typed.find('*') != npos) return refuse("a path is a prefix, and takes no *");
  const auto path = normal_path(typed);
  if (!path) {
    return refuse("\"{}\" is not a path prefix: it takes no query, and is escaped as in a URL",
                  printable(typed, 128));
  }
  rule.path_prefixes.push_back(*path);
  return ok();
}

Result<Rule> parse_words(std::vector<std::string> words) {
  const bool pass_through = words.size() > 1 && to_lower(words.back()) == pass_through_word;
  if (pass_through) words.pop_back();
  if (words.empty()) return refuse("it is empty");

  const bool has_methods = words.size() > 1 && !words[1].starts_with('/');
  TRY_LET(methods, has_methods ? parse_methods(words[0]) : std::vector<std::string>());
  if (has_methods) words.erase(words.begin());
  TRY_LET(parts, take_apart(words[0]));
  TRY_LET(rule, rule_for_host(parts.host));
  rule.methods = std::move(methods);
  rule.pass_through = pass_through;
  if (!parts.ports.empty()) {
    TRY_LET(ports, parse_ports(parts.ports.substr(1)));
    rule.ports = std::move(ports);
  }

  if (!parts.path.empty()) TRY(add_path(rule, parts.path));
  for (size_t at = 1; at < words.size(); ++at) TRY(add_path(rule, words[at]));
  if (std::ranges::count(rule.path_prefixes, "/") > 0) rule.path_prefixes.clear();

  if (pass_through && rule.limits_requests()) {
    return refuse("methods and paths cannot be seen in TLS that passes through");
  }
  if (pass_through && std::holds_alternative<Cidr>(rule.target)) {
    return refuse("pass-through is for a name: TLS to an address always passes untouched");
  }
  return std::move(rule);
}

// A URL that somebody pasted may hold a password or a token.
std::string in_quotes(std::string_view typed) {
  const size_t at = typed.rfind('@');
  const bool has_user =
      at != npos && typed.substr(0, at).find(':') != npos && (at == 0 || typed[at - 1] != '/');
  if (has_user) typed.remove_prefix(at);
  return fmt::format("\"{}{}\"", has_user ? "..." : "",
                     printable(typed.substr(0, typed.find('?')), 200));
}

template <class Target>
Result<Target> parse_bare(std::string_view typed, std::string_view otherwise) {
  TRY_LET(rule, parse_rule(typed));
  const auto* target = std::get_if<Target>(&rule.target);
  if (target == nullptr || rule != Rule{*target})
    return refuse("{} {}", in_quotes(typed), otherwise);
  return *target;
}

}  // namespace

Result<Rule> parse_rule(std::string_view typed) {
  const auto too_long = refuse("it is longer than {} bytes", max_rule_bytes);
  auto rule = typed.size() > max_rule_bytes ? too_long : parse_words(words_of(typed));
  if (rule && to_text(*rule).size() > max_rule_bytes) rule = too_long;
  if (!rule) return wrap(rule.error(), "{} is not a rule", in_quotes(typed));
  return rule;
}

std::string to_text(const Rule& rule) {
  std::string text = std::visit([](const auto& target) { return target.str(); }, rule.target);
  if (!rule.ports.empty() && text.find(':') != npos) text = "[" + text + "]";
  for (size_t at = 0; at < rule.ports.size(); ++at) {
    text += fmt::format("{}{}", at == 0 ? ':' : ',', rule.ports[at]);
  }
  // After a method, a host of this very name would be read as the keyword.
  if (text == pass_through_word) text += '.';
  if (!rule.methods.empty()) text.insert(0, join(rule.methods, ",") + " ");
  for (const auto& path : rule.path_prefixes) text += " " + path;
  if (rule.pass_through) text.append(" ").append(pass_through_word);
  return text;
}

Result<std::vector<Rule>> parse_rules(const std::vector<std::string>& typed, const Groups& groups) {
  const auto too_many = refuse("there are more than {} rules", max_rules);
  if (typed.size() > max_rules) return too_many;
  std::vector<Rule> rules;
  std::set<std::string> seen;
  const auto add = [&](const Rule& rule) {
    if (seen.insert(to_text(rule)).second) rules.push_back(rule);
  };
  for (const auto& each : typed) {
    if (!trim(each).starts_with('@')) {
      TRY_LET(rule, parse_rule(each));
      add(rule);
    } else if (const auto group = groups.find(to_lower(trim(each).substr(1)));
               group != groups.end()) {
      std::ranges::for_each(group->second, add);
    } else {
      std::string known;
      for (const auto& [name, members] : groups) known += " @" + name;
      return refuse("there is no group {}; the server's [egress.groups] has{}", in_quotes(each),
                    known.empty() ? " none" : known);
    }
    if (rules.size() > max_rules) return too_many;
  }
  return rules;
}

Result<HostPattern> parse_host_pattern(std::string_view typed) {
  return parse_bare<HostPattern>(typed, "must be a host name or *.suffix, and nothing more");
}

Result<Cidr> parse_range(std::string_view typed) {
  return parse_bare<Cidr>(typed, "must be an IP address or a range such as 192.0.2.0/24");
}

}  // namespace airlock::egress
