#pragma once

#include <string>

#include "base/json.h"
#include "channel/guest.pb.h"

// The messages of envd's RPCs, as calls to a guest. `user` is empty for the default one.
namespace airlock::api {

Result<pb::StartProcess> parse_start(const json::object& message, const std::string& user);
Result<pb::SignalProcess> parse_signal(const json::object& message);
Result<pb::ResizeTerminal> parse_resize(const json::object& message);

// These read one field of the message: `process`, and `input`.
Result<pb::ProcessSelector> parse_selector(const json::object& message);
struct ProcessInput {
  bool to_terminal = false;
  std::string bytes;
};
Result<ProcessInput> parse_input(const json::object& message);

Result<pb::Path> parse_path(const json::object& message, const std::string& user);
Result<pb::ListFolder> parse_list(const json::object& message, const std::string& user);
Result<pb::Move> parse_move(const json::object& message, const std::string& user);
Result<pb::Watch> parse_watch(const json::object& message, const std::string& user);
Result<pb::Watcher> parse_watcher(const json::object& message);

}  // namespace airlock::api
