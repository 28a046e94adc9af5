#include "api/e2b/envd_requests.h"

#include <csignal>

#include "api/input.h"
#include "api/limits.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

// Protobuf's JSON allows a field's own name besides its camel-case one.
std::string_view spelling(const Fields& fields, std::string_view camel, std::string_view snake) {
  return fields.has(snake) ? snake : camel;
}

std::string read_required_text(Fields& fields, std::string_view name, size_t limit) {
  auto text = read_text(fields, name, limit);
  if (text.empty()) fields.reject(name, "is required");
  return text;
}

pb::TerminalSize read_pty(Fields& message) {
  Fields pty = message.object("pty");
  Fields size = pty.object("size");
  return read_terminal_size(size);
}

pb::ProcessSelector read_selector(Fields& message) {
  Fields process = message.object("process");
  if (process.has("pid") == process.has("tag")) message.reject("process", "needs a pid or a tag");
  pb::ProcessSelector selector;
  if (process.has("tag")) {
    selector.set_tag(read_text(process, "tag", max_name_bytes));
  } else {
    selector.set_pid(static_cast<uint32_t>(process.integer("pid", 0, UINT32_MAX).value_or(0)));
  }
  return selector;
}

pb::Path path_of(std::string text, const std::string& user) {
  pb::Path path;
  path.set_path(std::move(text));
  path.set_user(user);
  return path;
}

template <class Message>
Result<Message> checked(const Fields& fields, Message message) {
  TRY(fields.check());
  return message;
}

}  // namespace

Result<pb::StartProcess> parse_start(const json::object& message, const std::string& user) {
  Fields fields(message);
  Fields process = fields.object("process");
  pb::StartProcess start;
  auto& command = *start.mutable_command();
  command.set_program(read_required_text(process, "cmd", max_path_bytes));
  for (auto& argument : read_arguments(process, "args")) command.add_arguments(std::move(argument));
  TRY(read_environment(process, "envs", command));
  command.set_folder(read_text(process, "cwd", max_path_bytes));
  start.set_user(user);
  start.set_tag(read_text(fields, "tag", max_name_bytes));
  start.set_open_stdin(fields.boolean("stdin").value_or(true));
  if (fields.has("pty")) *start.mutable_terminal() = read_pty(fields);
  return checked(fields, std::move(start));
}

Result<pb::ProcessSelector> parse_selector(const json::object& message) {
  Fields fields(message);
  return checked(fields, read_selector(fields));
}

Result<pb::SignalProcess> parse_signal(const json::object& message) {
  Fields fields(message);
  pb::SignalProcess request;
  *request.mutable_process() = read_selector(fields);
  const auto* signal = fields.find("signal");
  const auto is = [&](const char* name, int number) {
    return signal != nullptr && (*signal == json::value(name) || *signal == json::value(number));
  };
  if (is("SIGNAL_SIGKILL", SIGKILL)) {
    request.set_signal(SIGKILL);
  } else if (is("SIGNAL_SIGTERM", SIGTERM)) {
    request.set_signal(SIGTERM);
  } else {
    fields.reject("signal", "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  }
  return checked(fields, std::move(request));
}

Result<pb::ResizeTerminal> parse_resize(const json::object& message) {
  Fields fields(message);
  pb::ResizeTerminal request;
  *request.mutable_process() = read_selector(fields);
  if (!fields.has("pty")) fields.reject("pty", "is required");
  *request.mutable_size() = read_pty(fields);
  return checked(fields, std::move(request));
}

Result<ProcessInput> parse_input(const json::object& message) {
  Fields fields(message);
  Fields input = fields.object("input");
  const bool to_terminal = input.has("pty");
  if (to_terminal == input.has("stdin")) fields.reject("input", "needs either stdin or pty");
  TRY(fields.check());

  const auto* name = to_terminal ? "pty" : "stdin";
  const auto* text = input.find(name)->if_string();  // Not copied, as it can be large.
  auto bytes = text != nullptr ? net::base64_decode(*text) : std::nullopt;
  if (!bytes) return fail(Code::invalid_argument, "input.{} must be a string in base64", name);
  return ProcessInput{to_terminal, std::move(*bytes)};
}

Result<pb::Path> parse_path(const json::object& message, const std::string& user) {
  Fields fields(message);
  return checked(fields, path_of(read_text(fields, "path", max_path_bytes), user));
}

Result<pb::ListFolder> parse_list(const json::object& message, const std::string& user) {
  Fields fields(message);
  pb::ListFolder list;
  *list.mutable_path() = path_of(read_text(fields, "path", max_path_bytes), user);
  const auto depth = fields.integer("depth", 0, UINT32_MAX).value_or(0);
  list.set_depth(depth == 0 ? 1 : static_cast<uint32_t>(depth));
  return checked(fields, std::move(list));
}

Result<pb::Move> parse_move(const json::object& message, const std::string& user) {
  Fields fields(message);
  pb::Move move;
  *move.mutable_source() = path_of(read_required_text(fields, "source", max_path_bytes), user);
  move.set_destination(read_required_text(fields, "destination", max_path_bytes));
  return checked(fields, std::move(move));
}

Result<pb::Watch> parse_watch(const json::object& message, const std::string& user) {
  Fields fields(message);
  const auto flag = [&](std::string_view camel, std::string_view snake) {
    return fields.boolean(spelling(fields, camel, snake)).value_or(false);
  };
  pb::Watch watch;
  *watch.mutable_path() = path_of(read_text(fields, "path", max_path_bytes), user);
  watch.set_recursive(fields.boolean("recursive").value_or(false));
  watch.set_include_entry(flag("includeEntry", "include_entry"));
  watch.set_allow_network_mounts(flag("allowNetworkMounts", "allow_network_mounts"));
  return checked(fields, std::move(watch));
}

Result<pb::Watcher> parse_watcher(const json::object& message) {
  Fields fields(message);
  pb::Watcher watcher;
  watcher.set_id(
      read_required_text(fields, spelling(fields, "watcherId", "watcher_id"), max_name_bytes));
  return checked(fields, std::move(watcher));
}

}  // namespace airlock::api
