#pragma once

#include "database/connection.h"
#include "node/archive_service.h"

// Queries on the checkpoints in the object store. Call them inside a transaction.
namespace airlock::database {

// What its upload sent, without its template's part. Nothing until that is complete.
Result<std::optional<uint64_t>> uploaded_bytes(Connection& db, const CheckpointId& id);

// Those that wait to be uploaded: what sandboxes are paused at, then the rest, oldest first.
Result<std::vector<CheckpointId>> list_waiting_uploads(Connection& db, size_t limit);
Result<std::vector<CheckpointId>> list_uploaded(Connection& db);
Result<std::vector<CheckpointId>> list_relatives(Connection& db, const CheckpointId& id);

struct ArchiveRecord {
  std::optional<ProjectId> project;  // A built-in template has none.
  bool complete = false;
  std::string manifest_key;
  std::vector<storage::ArchivedFile> files;
};

Result<ArchiveRecord> begin_upload(Connection& db, const node::BeginUpload& upload);
Result<void> finish_upload(Connection& db, const node::FinishUpload& upload, WallTime now);
Result<ArchiveRecord> open_archive(Connection& db, const node::JobId& job, const CheckpointId& id);

// Lets go of the archives that it opened, and gives up the objects that it did not record.
Result<void> end_job(Connection& db, const node::JobId& job);
Result<void> end_all_jobs(Connection& db);

// Each takes a short step, and gives whether it found anything to do.
Result<bool> drop_unused_archives(Connection& db);
Result<bool> release_pins(Connection& db);

Result<std::optional<std::string>> find_wrapped_key(Connection& db, const std::string& owner);
Result<void> insert_wrapped_key(Connection& db, const std::string& owner,
                                const std::string& wrapped);

}  // namespace airlock::database
