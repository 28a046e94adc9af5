#include "cli/client/exec_events.h"

#include "cli/client/remote.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr size_t max_line_bytes = 16 * MiB;

// Nothing for a keepalive, or for an event that is newer than we are.
Result<std::optional<ExecEvent>> parse_event(std::string_view line) {
  TRY_LET(object, parse_json_object(line));
  Fields fields(object);
  if (const auto* error = fields.find("error")) {
    const int status = parse_integer<int>(text_of(*error, "code")).value_or(500);
    return Failure(error_of(status, json::serialize(*error)));
  }
  std::optional<ExecEvent> event;
  for (const auto& [name, fd] :
       {std::pair("stdout", STDOUT_FILENO), std::pair("terminal", STDOUT_FILENO),
        std::pair("stderr", STDERR_FILENO)}) {
    const auto text = fields.string(name);
    if (!text) continue;
    auto bytes = net::base64_decode(*text);
    if (!bytes) return fail(Code::protocol, "the server sent {} that is not base64", name);
    event = Printed{fd, std::move(*bytes)};
  }
  if (const auto pid = fields.integer("pid")) event = Started{*pid};
  if (const auto code = fields.integer("exitCode")) {
    // Cut to a byte, 256 would read as success.
    const int exit_code = *code >= 0 && *code <= 255 ? static_cast<int>(*code) : 255;
    event = Exited{exit_code, fields.boolean("outOfMemory").value_or(false)};
  }
  TRY(fields.check());
  return event;
}

}  // namespace

Task<Result<ExecEvent>> ExecEvents::next() {
  while (true) {
    if (unread_.empty()) {
      unread_ = (co_await body_.read()).value_or("");
      if (unread_.empty()) {
        co_return fail(Code::unavailable,
                       "the connection broke before the command ended: the sandbox has ended, or "
                       "the server has stopped and the command runs on");
      }
    }
    const auto part = unread_.substr(0, unread_.find('\n'));
    const bool whole = part.size() < unread_.size();
    unread_.remove_prefix(part.size() + (whole ? 1 : 0));
    line_ += part;
    if (line_.size() > max_line_bytes) co_return fail(Code::protocol, "an event is too long");
    if (!whole) continue;
    CO_TRY_LET(event, parse_event(std::exchange(line_, {})));
    if (event) co_return std::move(*event);
  }
}

}  // namespace airlock::cli
