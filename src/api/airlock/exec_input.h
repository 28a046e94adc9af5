#pragma once

#include "api/airlock/exec_json.h"
#include "api/guest.h"

namespace airlock::api {

// Writes the command's input. It ends only if some was lost on its way.
Task<Error> until_input_is_lost(Guest& guest, uint32_t pid, const ExecOptions& options);

}  // namespace airlock::api
