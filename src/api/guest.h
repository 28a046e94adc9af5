#pragma once

#include <memory>
#include <variant>

#include "api/conversation.h"
#include "api/services.h"
#include "channel/call.h"

// Calls to a guest, on behalf of one request. Whatever comes back is untrusted.
namespace airlock::api {

using GuestStream = std::unique_ptr<channel::Stream>;

struct RunningProcess {
  GuestStream stream;
  uint32_t pid = 0;
};

class Guest {
 public:
  // For a sandbox that the caller has been allowed to use.
  Guest(Services& services, SandboxId id, node::Use use = node::Use::access)
      : services_(services), id_(std::move(id)), use_(use) {}

  // Runs the work, but gives it up when the client leaves or the sandbox ends.
  Task<Result<void>> attend(Conversation& client, Task<Result<void>> work);

  Task<Result<GuestStream>> call(pb::Request request);

  // A call with one reply.
  Task<Result<pb::Reply>> ask(pb::Request request, pb::Reply::AnswerCase expected,
                              Duration wait = guest_answer_time);

  // The request starts a process or attaches to one.
  Task<Result<RunningProcess>> follow(pb::Request request);

  // Returns when the process has taken all of the input, and a process may take its time.
  Task<Result<void>> write_input(pb::WriteInput target, net::BodyReader& input);

  // If the contents fail, the path is left as it was.
  Task<Result<pb::Entry>> write_file(pb::WriteFile target, net::BodyReader& contents);

 private:
  Task<Result<GuestStream>> open();

  Services& services_;
  SandboxId id_;
  node::Use use_;
  size_t openings_ = 0;
};

// Code::timeout if the guest says nothing for `wait`, stretched on a slow host.
Task<Result<channel::Incoming>> await_incoming(channel::Stream& stream, Duration wait);
Task<Result<pb::Reply>> await_reply(channel::Stream& stream, pb::Reply::AnswerCase expected,
                                    Duration wait = guest_answer_time);

Failure unexpected_answer();

struct Silence {};
struct ProcessOutput {
  channel::FrameKind kind;  // standard_output, standard_error or terminal
  std::string bytes;
};
using ProcessEvent = std::variant<ProcessOutput, Silence, pb::ProcessEnded>;

// Gives Silence if nothing comes for `keepalive`.
Task<Result<ProcessEvent>> next_event(RunningProcess& process, Duration keepalive);

}  // namespace airlock::api
