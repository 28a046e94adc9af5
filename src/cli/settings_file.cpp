#include "cli/settings_file.h"

#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
// Some malformed files trip the parser's assertions on the way to its proper error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/near_words.h"
#include "cli/typed_text.h"
#include "control/registry/formats.h"
#include "database/postgres.h"
#include "gateway/messages.h"
#include "model/checkpoint.h"
#include "model/egress/policy_json.h"
#include "net/client.h"
#include "storage/objects/location.h"
#include "vault/kms/logins.h"

namespace airlock::cli {
namespace {

constexpr size_t max_file_bytes = 64 * KiB;
constexpr uint64_t max_size = GiB * MiB;

// The readers below give an error that goes on from the key's name.
using Value = const toml::node&;

Result<void> read_flag(Value value, bool& flag) {
  if (!value.is_boolean()) return fail(Code::invalid_argument, "must be true or false, unquoted");
  flag = value.value_or(false);
  return ok();
}

Result<void> read_ratio(Value value, double& ratio, double least, double most) {
  const auto number = value.is_number() ? value.value<double>() : std::nullopt;
  if (!number || !(*number >= least && *number <= most)) {
    return fail(Code::invalid_argument, "must be a number from {} to {}, unquoted", least, most);
  }
  ratio = *number;
  return ok();
}

template <class Integer>
Result<void> read_count(Value value, Integer& count, int64_t most) {
  const auto number = value.value_exact<int64_t>();
  if (!number || *number < 0 || *number > most) {
    return fail(Code::invalid_argument, "must be a whole number from 0 to {}, unquoted", most);
  }
  count = static_cast<Integer>(*number);
  return ok();
}

std::optional<uint64_t> size_of(Value value, std::string_view optional_suffix = "") {
  if (const auto bytes = value.value_exact<int64_t>()) return static_cast<uint64_t>(*bytes);
  auto text = value.value_or(std::string_view());
  if (text.ends_with(optional_suffix)) text.remove_suffix(optional_suffix.size());
  return parse_size(text);
}

Result<void> read_size(Value value, std::optional<uint64_t>& size, uint64_t least) {
  size = size_of(value);
  if (!size || *size < least || *size > max_size) {
    return fail(Code::invalid_argument, "must be a size from {} to {}, such as \"8GiB\"",
                human_size(least), human_size(max_size));
  }
  return ok();
}

Result<void> read_bandwidth(Value value, uint64_t& bandwidth) {
  const auto rate = size_of(value, "/s");
  if (!rate || (*rate != 0 && *rate < MiB) || *rate > 1024 * GiB) {
    return fail(Code::invalid_argument,
                "must be a size from 1 MiB to 1 TiB, such as \"500MiB\", or 0 for no limit");
  }
  bandwidth = *rate;
  return ok();
}

Result<void> check_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos || text.find('/') != std::string_view::npos ||
      !parse_integer<uint16_t>(text.substr(colon + 1))) {
    return fail(Code::invalid_argument,
                "must be an address and a port, such as \"127.0.0.1:7070\"");
  }
  return ok();
}

Result<void> read_address(Value value, std::string& address) {
  address = value.value_or(std::string());
  return check_address(address);
}

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= 63 && label.front() != '-' && label.back() != '-' &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

Result<void> read_domain(Value value, Settings& settings) {
  settings.domain = to_lower(value.value_or(std::string_view()));
  const auto parts = split(settings.domain, ':');
  const bool good_port =
      parts.size() == 1 || (parts.size() == 2 && parse_integer<uint16_t>(parts[1]).value_or(0) > 0);
  if (!good_port || parts[0].size() > 253 || !std::ranges::all_of(split(parts[0], '.'), is_label)) {
    return fail(Code::invalid_argument,
                "must be a host name with an optional port, such as \"sandboxes.example.com\"");
  }
  return ok();
}

Result<void> read_vmm(Value value, Settings& settings) {
  const auto vmm = parse_vmm_preference(value.value_or(std::string_view()));
  if (!vmm) return fail(Code::invalid_argument, R"(must be "auto", "firecracker" or "qemu")");
  settings.vmm = *vmm;
  return ok();
}

bool is_absolute(std::string_view path) {
  return path.starts_with('/') && path.find('\0') == std::string_view::npos;
}

Result<void> read_path(Value value, std::string& path) {
  path = value.value_or(std::string());
  if (!is_absolute(path)) {
    return fail(Code::invalid_argument, "must be an absolute path, in quotes");
  }
  return ok();
}

// One alone needs no brackets.
Result<std::vector<std::string>> texts_of(Value value) {
  if (value.is_string()) return std::vector{value.value_or(std::string())};
  const auto* list = value.as_array();
  if (list == nullptr || (!list->empty() && !list->is_homogeneous(toml::node_type::string))) {
    return fail(Code::invalid_argument, R"(must be a list of texts in quotes, such as ["a", "b"])");
  }
  std::vector<std::string> texts;
  for (Value item : *list) texts.push_back(item.value_or(std::string()));
  return texts;
}

Result<void> read_resolvers(Value value, Settings& settings) {
  TRY_LET(texts, texts_of(value));
  for (auto& text : texts) {
    text = std::string(trim(text));
    if (const auto resolver = gateway::Endpoint::parse(text); resolver && resolver->port != 0)
      continue;
    return fail(Code::invalid_argument,
                "has \"{}\", which is not an IP address with an optional port",
                printable(text, 64));
  }
  settings.egress.resolvers = std::move(texts);
  return ok();
}

Result<void> read_allow_private(Value value, Settings& settings) {
  TRY_LET(texts, texts_of(value));
  const auto ranges = egress::parse_ranges(texts);
  if (!ranges) return wrap(ranges.error(), "is not valid");
  settings.egress.allow_private = *ranges;
  return ok();
}

Result<void> read_trust(Value value, std::vector<std::string>& trust) {
  TRY_LET(paths, texts_of(value));
  for (const auto& path : paths) {
    if (!is_absolute(path)) return fail(Code::invalid_argument, "must be absolute paths");
  }
  trust = std::move(paths);
  return ok();
}

Result<void> read_groups(Value value, Settings& settings) {
  if (!value.is_table()) return fail(Code::invalid_argument, "is a section: write [egress.groups]");
  for (const auto& [key, members] : *value.as_table()) {
    const auto rules =
        texts_of(members).and_then([](const auto& texts) -> Result<std::vector<egress::Rule>> {
          if (std::ranges::any_of(texts, [](const auto& text) { return text.starts_with('@'); })) {
            return fail(Code::invalid_argument, "a group cannot hold another");
          }
          return egress::parse_rules(texts, {});
        });
    if (!rules)
      return wrap(rules.error(), "has a fault in {} on line {}", printable(key.str(), 64),
                  key.source().begin.line);
    settings.egress.groups[to_lower(key.str())] = *rules;
  }
  return ok();
}

Result<void> read_object_store(Value value, Settings& settings) {
  settings.object_store = value.value_or(std::string());
  const auto location = storage::parse_store_location(settings.object_store);
  if (!location) return wrap(location.error(), "is not valid");
  return ok();
}

Result<void> read_durability(Value value, Settings& settings) {
  const auto durable = parse_durability(to_lower(trim(value.value_or(std::string_view()))));
  if (!durable) return fail(Code::invalid_argument, R"(must be "full" or "none")");
  settings.lifecycle.durable = *durable;
  return ok();
}

Result<void> read_period(Value value, std::chrono::milliseconds& period) {
  // A bare number has no unit, unless it is 0.
  const auto typed = value.value_exact<int64_t>() == 0
                         ? std::optional(0ms)
                         : parse_period(value.value_or(std::string_view()));
  if (!typed || (*typed != 0ms && *typed < 1s) || *typed > std::chrono::days(3650)) {
    return fail(Code::invalid_argument,
                R"(must be a time from 1 s to 10 years, such as "90s" or "1h30m", or "never")");
  }
  period = *typed;
  return ok();
}

Result<void> read_budget(Value value, Settings& settings) {
  std::optional<uint64_t> size;
  TRY(read_size(value, size, 1 * MiB));
  settings.lifecycle.checkpoint_budget = *size;
  return ok();
}

Result<void> read_warm_vms(Value value, Settings& settings, const std::string& name) {
  return read_count(value, settings.pool.by_name[name], 1024);
}

Result<void> read_mirrors(Value value, Settings& settings) {
  if (!value.is_table())
    return fail(Code::invalid_argument, "is a section: write [registry.mirrors]");
  for (const auto& [key, mirror] : *value.as_table()) {
    const auto image = control::ImageReference::parse(fmt::format("{}/a/b", key.str()));
    std::string url(trim(mirror.value_or(std::string_view())));
    while (url.ends_with('/')) url.pop_back();
    if (!image || image->repository != "a/b" || !net::Client::for_url(url, {net::TlsTrust{}})) {
      return fail(
          Code::invalid_argument,
          R"(has a fault on line {}: write "docker.io" = "https://mirror.example.com", with both in quotes)",
          key.source().begin.line);
    }
    settings.registry_mirrors[image->registry] = url;
  }
  return ok();
}

Result<void> read_key_cache(Value value, Settings& settings) {
  const auto typed = parse_period(value.value_or(std::string_view()));
  if (!typed || *typed < 1s || *typed > 24h) {
    return fail(Code::invalid_argument, R"(must be a time from 1 s to 24 h, such as "5m")");
  }
  settings.kms.cache = *typed;
  return ok();
}

// It may be a secret, so the error does not quote it.
Result<void> read_word(Value value, std::string& word) {
  word = vault::one_word(value.value_or(std::string_view()), "").value_or("");
  if (word.empty()) return fail(Code::invalid_argument, "must be one word of ASCII, in quotes");
  return ok();
}

Result<void> read_url(Value value, std::string& url) {
  if (!read_word(value, url) || !net::Client::for_url(url, {net::TlsTrust{}})) {
    return fail(Code::invalid_argument, R"(must be a URL such as "https://keys.example.com:8200")");
  }
  return ok();
}

// It may hold a password, so the error does not quote it.
Result<void> read_database(Value value, Settings& settings) {
  settings.database = trim(value.value_or(std::string_view()));
  if (database::is_postgres_url(settings.database)) return ok();
  // The default, by name, so that a later file can undo an earlier one's URL.
  if (std::exchange(settings.database, "") == "sqlite") return ok();
  return fail(Code::invalid_argument, R"(must be a URL such as "postgresql://airlock@db/airlock")");
}

Result<void> read_replicas(Value value, Settings& settings) {
  TRY_LET(texts, texts_of(value));
  if (!std::ranges::all_of(texts,
                           [](const auto& text) { return check_address(text).has_value(); })) {
    return fail(Code::invalid_argument, R"(must be hosts with ports, such as ["control:7071"])");
  }
  settings.cluster.control = std::move(texts);
  return ok();
}

Result<void> read_lease(Value value, Settings& settings) {
  const auto typed = parse_period(value.value_or(std::string_view()));
  if (!typed || *typed < 2s || *typed > 1h) {
    return fail(Code::invalid_argument, R"(must be a time from 2 s to 1 h, such as "20s")");
  }
  settings.cluster.lease = *typed;
  return ok();
}

struct Key {
  std::string_view name;
  Result<void> (*read)(Value, Settings&);
};

constexpr auto keys = std::to_array<Key>({
    {"listen", [](Value v, Settings& s) { return read_address(v, s.listen); }},
    {"domain", read_domain},
    {"vmm", read_vmm},
    {"require_kvm", [](Value v, Settings& s) { return read_flag(v, s.require_kvm); }},
    {"memory_overcommit",
     [](Value v, Settings& s) { return read_ratio(v, s.memory_overcommit, 0.1, 100); }},
    {"timeout_scale", [](Value v, Settings& s) { return read_ratio(v, s.timeout_scale, 1, 1000); }},
    {"database", read_database},
    {"object_store", read_object_store},
    {"cluster.listen", [](Value v, Settings& s) { return read_address(v, s.cluster.listen); }},
    {"cluster.advertise",
     [](Value v, Settings& s) { return read_address(v, s.cluster.advertise); }},
    {"cluster.control", read_replicas},
    {"cluster.token_file", [](Value v, Settings& s) { return read_path(v, s.cluster.token_file); }},
    {"cluster.lease", read_lease},
    {"node.name", [](Value v, Settings& s) { return read_word(v, s.node_name); }},
    {"tls.certificate", [](Value v, Settings& s) { return read_path(v, s.tls_certificate); }},
    {"tls.key", [](Value v, Settings& s) { return read_path(v, s.tls_key); }},
    {"lifecycle.durability", read_durability},
    {"lifecycle.idle_pause",
     [](Value v, Settings& s) { return read_period(v, s.lifecycle.idle_pause); }},
    {"lifecycle.disk_snapshot_every",
     [](Value v, Settings& s) { return read_period(v, s.lifecycle.disk_snapshot_every); }},
    {"lifecycle.checkpoint_every",
     [](Value v, Settings& s) { return read_period(v, s.lifecycle.checkpoint_every); }},
    {"lifecycle.hung_after",
     [](Value v, Settings& s) { return read_period(v, s.lifecycle.hung_after); }},
    {"lifecycle.checkpoint_budget", read_budget},
    {"pool.base", [](Value v, Settings& s) { return read_warm_vms(v, s, "base"); }},
    {"registry.mirrors", read_mirrors},
    {"node.memory", [](Value v, Settings& s) { return read_size(v, s.node_memory, 256 * MiB); }},
    {"storage.max_size",
     [](Value v, Settings& s) { return read_size(v, s.storage_max_size, 2 * GiB); }},
    {"storage.sandbox_bandwidth",
     [](Value v, Settings& s) { return read_bandwidth(v, s.disk_rate.bytes_per_second); }},
    {"storage.sandbox_iops",
     [](Value v,
        Settings& s) { return read_count(v, s.disk_rate.operations_per_second, 100'000'000); }},
    {"egress.resolvers", read_resolvers},
    {"egress.allow_private", read_allow_private},
    {"egress.trust", [](Value v, Settings& s) { return read_trust(v, s.egress.trust); }},
    {"egress.bandwidth",
     [](Value v, Settings& s) { return read_bandwidth(v, s.egress.bandwidth); }},
    {"egress.groups", read_groups},
    {"kms.key_file", [](Value v, Settings& s) { return read_path(v, s.kms.key_file); }},
    {"kms.cache", read_key_cache},
    {"kms.trust", [](Value v, Settings& s) { return read_trust(v, s.kms.trust); }},
    {"kms.aws.region", [](Value v, Settings& s) { return read_word(v, s.kms.aws.region); }},
    {"kms.aws.endpoint", [](Value v, Settings& s) { return read_url(v, s.kms.aws.endpoint); }},
    {"kms.aws.access_key_id",
     [](Value v, Settings& s) { return read_word(v, s.kms.aws.access_key_id); }},
    {"kms.aws.secret_access_key",
     [](Value v, Settings& s) { return read_word(v, s.kms.aws.secret_access_key); }},
    {"kms.aws.session_token",
     [](Value v, Settings& s) { return read_word(v, s.kms.aws.session_token); }},
    {"kms.vault.address", [](Value v, Settings& s) { return read_url(v, s.kms.vault.address); }},
    {"kms.vault.namespace",
     [](Value v, Settings& s) { return read_word(v, s.kms.vault.name_space); }},
    {"kms.vault.token", [](Value v, Settings& s) { return read_word(v, s.kms.vault.token); }},
    {"kms.vault.token_file",
     [](Value v, Settings& s) { return read_path(v, s.kms.vault.token_file); }},
    {"firecracker.folder", [](Value v, Settings& s) { return read_path(v, s.firecracker_folder); }},
});

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string_view section_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

// Last parts are compared too, since a key is often right but under the wrong section.
std::string suggestion_for(std::string_view unknown, Value value) {
  const auto distance = [&](const Key& key) {
    if (value.is_table()) {
      const auto section = section_of(key.name);
      if (section.empty()) return std::pair(SIZE_MAX, size_t{0});
      const size_t of_whole = edit_distance(unknown, section);
      return std::pair(std::min(of_whole, edit_distance(unknown, last_part(section))), of_whole);
    }
    if (!section_of(unknown).empty() && key.name.starts_with(unknown))
      return std::pair(size_t{0}, size_t{0});
    const size_t of_last_part = edit_distance(last_part(unknown), last_part(key.name));
    const bool unlike = 2 * of_last_part > last_part(unknown).size();
    return std::pair(unlike ? SIZE_MAX : of_last_part, edit_distance(unknown, key.name));
  };
  const std::string_view nearest = std::ranges::min_element(keys, {}, distance)->name;
  const std::string_view section = section_of(nearest);
  if (value.is_table()) return fmt::format("[{}]", section);
  if (!section.empty()) return fmt::format("\"{}\" under [{}]", last_part(nearest), section);
  return fmt::format("\"{}\"{}", nearest,
                     section_of(unknown).empty() ? "" : " above any [section]");
}

// Any name will do under [pool], but a setting that has slipped under it is pointed out.
bool is_pool_entry(std::string_view name, Value value) {
  const std::string_view last = last_part(name);
  return section_of(name) == "pool" && value.is_integer() &&
         (last == "*" || TemplateName::parse("", last).map(
                             [&](const auto& parsed) { return parsed.name == last; }) == true) &&
         std::ranges::none_of(keys, [&](const Key& key) {
           // Those of [kms] are never numbers, and a template may well be named "cache".
           return last_part(key.name) == last && !key.name.starts_with("kms.");
         });
}

Result<void> read_table(const toml::table& table, const std::string& prefix, Settings& settings) {
  for (const auto& [key, value] : table) {
    const std::string name = prefix + std::string(key.str());
    const auto line = key.source().begin.line;
    const bool is_section = std::ranges::any_of(
        keys, [&](const Key& known) { return known.name.starts_with(name + "."); });

    if (const auto* known = std::ranges::find(keys, name, &Key::name); known != keys.end()) {
      if (auto read = known->read(value, settings); !read) {
        return fail(Code::invalid_argument, "line {}: {} {}", line, name, read.error().message);
      }
    } else if (is_pool_entry(name, value)) {
      if (auto read = read_warm_vms(value, settings, std::string(key.str())); !read) {
        return fail(Code::invalid_argument, "line {}: {} {}", line, name, read.error().message);
      }
    } else if (is_section && value.is_table()) {
      TRY(read_table(*value.as_table(), name + ".", settings));
    } else if (is_section) {
      return fail(Code::invalid_argument, "line {0}: {1} is a section: write [{1}] above its keys",
                  line, name);
    } else {
      return fail(Code::invalid_argument, "line {}: \"{}\" is unknown; did you mean {}?", line,
                  printable(name, 64), suggestion_for(to_lower(name.substr(0, 64)), value));
    }
  }
  return ok();
}

// Word processors and web pages put in characters that look right and are not.
Failure syntax_failure(std::string_view text, const toml::parse_error& error) {
  const size_t number = error.source().begin.line;
  const auto lines = split(text, '\n');
  const std::string_view line = number - 1 < lines.size() ? lines[number - 1] : "";
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };

  std::string why = printable(error.description());
  if (has("\u201c") || has("\u201d") || has("\u2018") || has("\u2019")) {
    why = "it has curly quotes; use straight ones (\")";
  } else if (has("\u00a0")) {
    why = "it has a no-break space; use a plain one";
  } else if (has("True") || has("False") || has("TRUE") || has("FALSE")) {
    why += " (true and false are in lower case)";
  } else if (has("\\") && has("\"")) {
    why += " (between double quotes a backslash is an escape; between single ones it is not)";
  } else if (why.find("saw ','") != std::string::npos) {
    why += " (a decimal has a point, and a list goes in brackets)";
  } else if (has("=") && !has("\"") && !has("'") && why.find("redefine") == std::string::npos) {
    why += " (text and sizes go in quotes)";
  }
  return fail(Code::invalid_argument, "line {}: {}", number, why);
}

}  // namespace

std::optional<VmmPreference> parse_vmm_preference(std::string_view name) {
  if (name == "auto") return VmmPreference::automatic;
  if (name == "firecracker") return VmmPreference::firecracker;
  if (name == "qemu") return VmmPreference::qemu;
  return std::nullopt;
}

Result<Settings> parse_settings(std::string_view text, Settings earlier) {
  if (text.size() > max_file_bytes) {
    return fail(Code::too_large, "it is longer than {}", human_size(max_file_bytes));
  }
  TRY_LET(utf8, decode_text_file(text));
  const toml::parse_result parsed = toml::parse(utf8);
  if (!parsed) return syntax_failure(utf8, parsed.error());
  TRY(read_table(parsed.table(), "", earlier));
  return earlier;
}

Result<Settings> load_settings(const std::string& path, Settings earlier) {
  TRY_LET(text, read_file(path, max_file_bytes));
  auto settings = parse_settings(text, std::move(earlier));
  if (!settings) return wrap(settings.error(), "{}", path);
  return settings;
}

}  // namespace airlock::cli
