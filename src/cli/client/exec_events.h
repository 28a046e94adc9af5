#pragma once

#include <string>
#include <variant>

#include "net/message.h"

// What the exec route streams: one JSON object to a line.
namespace airlock::cli {

struct Started {
  int64_t pid = 0;
};
struct Printed {
  int fd = 0;  // Ours, to write it to.
  std::string bytes;
};
struct Exited {
  int exit_code = 0;
  bool out_of_memory = false;
};
using ExecEvent = std::variant<Started, Printed, Exited>;

class ExecEvents {
 public:
  explicit ExecEvents(net::BodyReader& body) : body_(body) {}

  // An error that the server sent is a failure, and so is an end that comes before Exited.
  Task<Result<ExecEvent>> next();

 private:
  net::BodyReader& body_;
  std::string_view unread_;
  std::string line_;
};

}  // namespace airlock::cli
