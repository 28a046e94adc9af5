#include "api/input.h"

#include <algorithm>

#include "api/limits.h"
#include "model/limits.h"

namespace airlock::api {
namespace {

// Every value but the first of a list or an object follows a comma.
size_t count_commas_outside_strings(std::string_view text) {
  size_t commas = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else if (text[at] == ',' && !quoted) {
      ++commas;
    }
  }
  return commas;
}

std::optional<std::string> fault_in(std::string_view text, size_t limit) {
  if (text.size() > limit) return fmt::format("is longer than {} bytes", limit);
  if (text.find('\0') != std::string_view::npos) return "must not hold a NUL character";
  return std::nullopt;
}

}  // namespace

Result<json::object> parse_message(std::string_view text) {
  if (text.size() > max_json_values && count_commas_outside_strings(text) >= max_json_values) {
    return fail(Code::too_large, "the JSON holds more than {} values", max_json_values);
  }
  return parse_json_object(text);
}

Result<void> check_text(std::string_view field, std::string_view text, size_t limit) {
  if (const auto fault = fault_in(text, limit)) {
    return fail(Code::invalid_argument, "{} {}", field, *fault);
  }
  return ok();
}

std::string read_text(Fields& fields, std::string_view name, size_t limit) {
  auto text = fields.string(name).value_or("");
  if (const auto fault = fault_in(text, limit)) fields.reject(name, *fault);
  return text;
}

std::vector<std::string> read_arguments(Fields& fields, std::string_view name) {
  auto arguments = fields.strings(name);
  if (arguments.size() > max_arguments) {
    fields.reject(name, fmt::format("has more than {} arguments", max_arguments));
  }
  size_t bytes = 0;
  for (size_t index = 0; index < arguments.size(); ++index) {
    bytes += arguments[index].size();
    if (const auto fault = fault_in(arguments[index], max_argument_bytes)) {
      fields.reject(fmt::format("{}[{}]", name, index), *fault);
    }
  }
  if (bytes > max_command_line_bytes) {
    fields.reject(name,
                  fmt::format("is longer than {} in all", human_size(max_command_line_bytes)));
  }
  return arguments;
}

pb::TerminalSize read_terminal_size(Fields& size) {
  pb::TerminalSize terminal;
  terminal.set_columns(static_cast<uint32_t>(size.integer("cols", 0, UINT16_MAX).value_or(0)));
  terminal.set_rows(static_cast<uint32_t>(size.integer("rows", 0, UINT16_MAX).value_or(0)));
  return terminal;
}

Result<void> read_environment(Fields& fields, std::string_view name, pb::Command& command) {
  const auto environment = fields.string_map(name);
  TRY(check_environment(name, environment));
  for (const auto& [variable, value] : environment) {
    auto& pair = *command.add_environment();
    pair.set_name(variable);
    pair.set_value(value);
  }
  return ok();
}

Result<void> check_known_fields(const json::object& object,
                                const std::vector<std::string_view>& known,
                                std::string_view parent) {
  for (const auto& member : object) {
    const std::string_view name = member.key();
    if (std::ranges::find(known, name) != known.end()) continue;
    return fail(Code::invalid_argument, "{}{} is not a known field; those are {}", parent,
                printable(name, 128), join({known.begin(), known.end()}, ", "));
  }
  return ok();
}

Result<std::optional<int64_t>> read_integer(std::string_view field,
                                            std::optional<std::string_view> text, int64_t least,
                                            int64_t most) {
  if (!text) return std::nullopt;
  const auto number = parse_integer<int64_t>(*text);
  if (number && *number >= least && *number <= most) return number;
  return fail(Code::invalid_argument, "{} must be a whole number from {}{}", field, least,
              most == INT64_MAX ? "" : fmt::format(" up to {}", most));
}

Result<std::optional<int64_t>> query_integer(const net::Query& query, std::string_view name,
                                             int64_t least, int64_t most) {
  return read_integer(name, query.get(name), least, most);
}

Result<size_t> page_size(const net::Query& query) {
  TRY_LET(limit, query_integer(query, "limit", 1, max_sandboxes_per_page));
  return limit.value_or(max_sandboxes_per_page);
}

Result<std::optional<size_t>> query_choice(const net::Query& query, std::string_view name,
                                           const std::vector<std::string>& choices) {
  const auto text = query.get(name);
  if (!text) return std::nullopt;
  const auto choice = std::ranges::find(choices, *text);
  if (choice != choices.end()) return static_cast<size_t>(choice - choices.begin());
  return fail(Code::invalid_argument, "{} must be one of {}", name, join(choices, ", "));
}

Result<CheckpointId> checkpoint_id(std::string_view text) {
  auto id = CheckpointId::parse(text);
  if (!id) id.error().code = Code::not_found;
  return id;
}

Result<SandboxId> sandbox_id(std::string_view text) {
  auto id = SandboxId::parse(text);
  if (!id) return fail(Code::not_found, "sandbox \"{}\" was not found", printable(text, 64));
  return id;
}

std::string media_type_of(const net::Headers& headers) {
  const auto type = headers.get("Content-Type").value_or("");
  return to_lower(trim(type.substr(0, type.find(';'))));
}

}  // namespace airlock::api
