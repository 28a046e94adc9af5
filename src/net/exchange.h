#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "net/message.h"
#include "net/stream.h"

namespace airlock::net {

// One request and its response, as a handler sees them. One task may read, another write and a
// third wait for client_gone(), all at once; each must have ended when the handler returns.
//
// Answer once: by respond(), or by begin(), write()... and end(). A body that was begun and not
// ended is aborted when the handler returns. The request's body need not be read. To a HEAD request
// the body is not sent, so a handler can treat HEAD as GET.
class Exchange : public BodyReader {
 public:
  virtual const RequestHead& request() const = 0;

  virtual Task<Result<void>> respond(Response response) = 0;

  // Sends the head at once. With no length the body is chunked.
  virtual Task<Result<void>> begin(ResponseHead head, std::optional<uint64_t> length) = 0;

  // Returns when the kernel has the bytes, so a slow client slows the writer. A write that fails or
  // is cancelled aborts the response.
  virtual Task<Result<void>> write(std::string_view bytes) = 0;
  virtual Task<Result<void>> end() = 0;

  // Answers 101. The stream must be gone when the handler returns.
  virtual Task<Result<StreamPtr>> upgrade(Headers headers) = 0;

  virtual bool is_secure() const = 0;

  // Drops the connection, so that the client cannot take a part of the body for the whole.
  virtual void abort() = 0;

  // Ends when the client has hung up, for race(). One that has only stopped sending counts too, as
  // TCP cannot tell the two apart; what it sent can still be read.
  virtual Task<void> client_gone() = 0;

  // For a request whose body may rightly fall silent for long, such as a command's input.
  virtual void allow_silent_body() {}
};

// Runs to its end whatever the client does: nothing cancels it.
using Handler = std::function<Task<void>(Exchange&)>;

}  // namespace airlock::net
