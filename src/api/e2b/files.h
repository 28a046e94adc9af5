#pragma once

#include "api/guest.h"

// GET and POST /files.
namespace airlock::api {

Task<Result<void>> download_file(Conversation& client, Guest& guest);
Task<Result<void>> upload_files(Conversation& client, Guest& guest);

}  // namespace airlock::api
