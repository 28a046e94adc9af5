#pragma once

#include <functional>
#include <memory>

#include "base/fd.h"
#include "channel/guest.pb.h"
#include "channel/stream.h"

// The guest's end of the channel, and its half of a call.
namespace airlock::channel {

// Gives the next connection from the host. It is asked again at once, and a new connection replaces
// the current one. After a failure it is asked again a little later.
using Accept = std::function<Task<Result<Fd>>()>;

// Spawned for each call that the host opens. A handler that drops its stream without finish() cuts
// the call.
using Handler = std::function<Task<void>(std::unique_ptr<Stream>)>;

// Calls wait this long for a host that has hung up. Then they are cut, so that a process whose
// output nobody reads can run on.
inline constexpr Duration default_grace = 15s;

// These run until they are cancelled, which cuts every call.
Task<void> serve(Accept accept, Handler handle, Duration grace = default_grace);

// For a virtio-serial port, which stays open while hosts come and go.
Task<void> serve_port(Fd port, Handler handle, Duration grace = default_grace);

// A call that this guest is too old to know has call_case() CALL_NOT_SET.
Task<Result<pb::Request>> receive_request(Stream& stream);

// Code::too_large past `max_message_bytes` or `max_message_fields`.
Task<Result<void>> send_reply(Stream& stream, const pb::Reply& reply);

pb::Reply failure_reply(const Error& error);

}  // namespace airlock::channel
