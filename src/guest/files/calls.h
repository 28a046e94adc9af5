#pragma once

#include "guest/caller.h"
#include "guest/replies.h"

// The file calls of guest.proto. Whatever touches the filesystem runs off the loop.
namespace airlock::guest::files {

Task<Result<void>> stat(Stream& stream, Identity identity, const pb::Path& call);
Task<Result<void>> list(Stream& stream, Identity identity, const pb::ListFolder& call);
Task<Result<void>> make_folder(Stream& stream, Identity identity, const pb::Path& call);
Task<Result<void>> move(Stream& stream, Identity identity, const pb::Move& call);
Task<Result<void>> remove(Stream& stream, Identity identity, const pb::Path& call);
Task<Result<void>> sync(Stream& stream);

Task<Result<void>> read(Stream& stream, Identity identity, const pb::ReadFile& call);
Task<Result<void>> write(Stream& stream, Identity identity, const pb::WriteFile& call);

}  // namespace airlock::guest::files
