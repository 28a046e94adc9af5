#pragma once

#include <memory>
#include <variant>

#include "channel/guest.pb.h"
#include "channel/stream.h"

// The host's half of a call to a guest.
namespace airlock::channel {

// The guest has finished the stream.
struct End {};

// A Frame here is always raw bytes.
using Incoming = std::variant<pb::Reply, Frame, End>;

Task<Result<void>> send_request(Stream& stream, const pb::Request& request);

// What the guest sent next. A reply that holds a failure comes back as an Error.
Task<Result<Incoming>> receive(Stream& stream);

// The next reply; anything but one of the expected kind is Code::protocol.
Task<Result<pb::Reply>> receive_reply(Stream& stream, pb::Reply::AnswerCase expected);

}  // namespace airlock::channel
