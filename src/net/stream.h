#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "base/task.h"

namespace airlock::net {

// Bytes both ways: a socket, or TLS over another stream. One task may read while another writes.
// One that is destroyed before finish() is reset, so that a part is never taken for the whole.
class Stream {
 public:
  virtual ~Stream() = default;

  // Gives 0 at the end. A read that is cancelled loses nothing.
  virtual Task<Result<size_t>> read_some(std::span<char> buffer) = 0;
  virtual Task<Result<void>> write_all(std::string_view bytes) = 0;

  // Tells the peer that nothing more will be written.
  virtual Task<Result<void>> finish() = 0;

  // Closes so that the peer sees an error, and drops what is unsent. Calls under way fail.
  virtual void reset() = 0;

  Task<Result<std::string>> read_exactly(size_t count);
};

using StreamPtr = std::unique_ptr<Stream>;

StreamPtr socket_stream(const Executor& executor, Fd socket);

// Copies both ways until both have ended. A failure of one side resets the other.
Task<void> splice(Stream& one, Stream& other);

// Finishes, then drops input until the peer does too: closing with input unread would reset the
// connection, and the peer could lose the last that was written.
Task<void> close_gently(Stream& stream, Deadline deadline);

}  // namespace airlock::net
