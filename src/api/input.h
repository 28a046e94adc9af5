#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "channel/guest.pb.h"
#include "model/ids.h"
#include "net/message.h"

// Checks on what clients send that several routes share. Every error names the field.
namespace airlock::api {

Result<json::object> parse_message(std::string_view text);

// For text that a system call will get: it holds no NUL, and has at most `limit` bytes.
Result<void> check_text(std::string_view field, std::string_view text, size_t limit);

// Fields::string() with that check. Empty if absent.
std::string read_text(Fields& fields, std::string_view name, size_t limit);

// These record their faults in `fields`.
std::vector<std::string> read_arguments(Fields& fields, std::string_view name);
pb::TerminalSize read_terminal_size(Fields& size);

Result<void> read_environment(Fields& fields, std::string_view name, pb::Command& command);

// `parent` goes before the name in the message.
Result<void> check_known_fields(const json::object& object,
                                const std::vector<std::string_view>& known,
                                std::string_view parent = "");

Result<std::optional<int64_t>> read_integer(std::string_view field,
                                            std::optional<std::string_view> text, int64_t least,
                                            int64_t most);
Result<std::optional<int64_t>> query_integer(const net::Query& query, std::string_view name,
                                             int64_t least, int64_t most = INT64_MAX);

// From `limit`, for a listing of sandboxes, snapshots, templates, builds or secrets.
Result<size_t> page_size(const net::Query& query);

// Gives the index of the choice that the parameter holds.
Result<std::optional<size_t>> query_choice(const net::Query& query, std::string_view name,
                                           const std::vector<std::string>& choices);

// Text that is no id names no sandbox, so that is Code::not_found.
Result<SandboxId> sandbox_id(std::string_view text);
Result<CheckpointId> checkpoint_id(std::string_view text);

// In lower case, without parameters.
std::string media_type_of(const net::Headers& headers);

}  // namespace airlock::api
