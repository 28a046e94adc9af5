#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/task.h"
#include "base/units.h"

namespace airlock::channel {

// The numbers are on the wire.
enum class FrameKind : uint8_t {
  message = 0,  // A pb::Request or a pb::Reply.
  data = 1,     // Bytes of a file, or a process's input.
  standard_output = 2,
  standard_error = 3,
  terminal = 4,
};

struct Frame {
  FrameKind kind = FrameKind::message;
  std::string payload;
};

inline constexpr size_t max_message_bytes = 2 * MiB;
inline constexpr size_t max_message_fields = 64 * 1024;  // Of a reply, nested ones included.
inline constexpr size_t max_streams = 512;

// One call between host and guest: frames both ways, with flow control. One task may send while
// another receives. Destroying it before both sides have finished cuts the call.
//
// Calls fail with Code::gone when the channel has been closed for good, and with Code::unavailable
// when this call was cut.
class Stream {
 public:
  virtual ~Stream() = default;

  // Waits while the peer is not reading. Raw bytes may arrive split differently, a message never.
  // Cancelling it sends a message whole or not at all.
  virtual Task<Result<void>> send(FrameKind kind, std::string_view payload) = 0;

  // Says that nothing more will be sent. What was sent still arrives, even if this is destroyed
  // next.
  virtual void finish() = 0;

  // Gives nothing once the peer has finished. Cancelling it loses no frame.
  virtual Task<Result<std::optional<Frame>>> receive() = 0;

  // Ends once nothing more can be sent, as when the peer drops its stream, finished or not. It
  // takes no frame, so a task that only sends can race() against it.
  virtual Task<void> abandoned() = 0;
};

}  // namespace airlock::channel
