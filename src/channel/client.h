#pragma once

#include <functional>
#include <memory>

#include "base/fd.h"
#include "channel/stream.h"

namespace airlock::channel {

// Makes a new byte stream to the guest.
using Dial = std::function<Task<Result<Fd>>()>;

// The host's end of the channel to one guest. Nothing that the guest sends is trusted.
//
// It connects at once and whenever the byte stream breaks, with a growing pause between failures.
// If the guest still knows the session, that resumes and no call notices. If it does not, or if it
// breaks the protocol, the open calls are cut and a new session starts. Destroying it closes it.
class Client {
 public:
  static std::unique_ptr<Client> start(const Executor& executor, Dial dial);
  virtual ~Client() = default;

  // Waits for the guest's greeting, and gives its protocol version.
  virtual Task<Result<uint32_t>> greeted() = 0;

  // Never waits: what is sent before the guest has answered is queued. Code::exhausted when
  // `max_streams` are open. The stream may outlive the client.
  virtual Result<std::unique_ptr<Stream>> open() = 0;

  // Fails every call, now and later, with Code::gone and this reason.
  virtual void close(std::string reason) = 0;
};

}  // namespace airlock::channel
