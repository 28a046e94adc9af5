#pragma once

#include "cli/client/guest_files.h"
#include "cli/client/workspace/record.h"

// A fork holds what its parent had applied, and must not offer that again. So a guest carries the
// name of the record of its last apply. By a lie it can only choose the copy's, or
// another whose random name it has been told. Its diff shows what follows from that.
namespace airlock::cli {

// The sandbox's own record, or else that of the apply that it was forked after, or else the copy's.
Task<Result<Record>> load_last_apply(const RemoteSandbox& sandbox);

// Keeps the record for the forks that are made from now on, unless they would find it already.
Task<Result<void>> pass_on_to_forks(const RemoteSandbox& sandbox, const Record& record);

// Before a record is saved, or what a crash took from the guest would look like its work, and be
// applied. It only warns if it fails, as an image may have no `sync`.
Task<void> sync_guest(GuestFiles& guest);

}  // namespace airlock::cli
