#pragma once

#include "guest/replies.h"

namespace airlock::guest {

// Joins the stream to a port of this machine, until both ways have ended.
Task<Result<void>> dial(Stream& stream, const pb::Dial& call);

}  // namespace airlock::guest
