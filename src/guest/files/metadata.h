#pragma once

#include <string>

#include "base/result.h"
#include "channel/guest.pb.h"

// A file's metadata is its extended attributes under `user.e2b.`. All of this blocks.
namespace airlock::guest {

using Metadata = google::protobuf::RepeatedPtrField<pb::Pair>;

// Follows links. Gives as much as can be read, up to `max_metadata_bytes`.
Metadata read_metadata(const std::string& path);

// Replaces what the file had.
Result<void> write_metadata(int file, const Metadata& metadata);

// Passes on what a rewrite in place would have kept, such as an access list, as far as it can.
void copy_other_attributes(const std::string& from, int to);

}  // namespace airlock::guest
