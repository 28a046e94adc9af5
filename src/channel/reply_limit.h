#pragma once

#include <string_view>

#include "base/result.h"

namespace airlock::channel {

// Checks an encoded pb::Reply against `max_message_fields`, without allocating. Two bytes on the
// wire can become an object of over a hundred, so the size alone is too loose a bound.
Result<void> check_reply_fields(std::string_view encoded);

}  // namespace airlock::channel
