#pragma once

#include "channel/server.h"

namespace airlock::guest {

using channel::Stream;

// answer(stream, &pb::Reply::mutable_entry, entry)
template <class Message>
Task<Result<void>> answer(Stream& stream, Message* (pb::Reply::*field)(), Message message) {
  pb::Reply reply;
  *(reply.*field)() = std::move(message);
  co_return co_await channel::send_reply(stream, reply);
}

inline Task<Result<void>> answer_done(Stream& stream) {
  return answer(stream, &pb::Reply::mutable_done, pb::Empty());
}

// Runs a task that could wait for ever, for as long as the host wants its result.
inline Task<Result<void>> while_wanted(Stream& stream, Task<Result<void>> task) {
  auto result = co_await unless(stream.abandoned(), std::move(task));
  if (!result) co_return fail(Code::unavailable, "the call was cut");
  co_return std::move(*result);
}

}  // namespace airlock::guest
