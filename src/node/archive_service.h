#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "storage/archive/format.h"

// What control and a node ask of each other about the object store. Only the node touches the
// store, and only control the database. A network will stand between them, so all is plain data.
//
// An archive has its checkpoint's id. That of a built-in template has an id of its own, as the
// same template may be booted again into other bytes.
namespace airlock::node {

struct JobTag {
  static constexpr auto name = "job";
};
// One attempt at an upload, a download or a copy.
using JobId = Id<JobTag>;

struct ChunkPlace {
  storage::ChunkName name;
  std::string pack;
  uint64_t offset = 0;
  uint64_t length = 0;

  bool operator==(const ChunkPlace&) const = default;
};

struct PackedChunk {
  storage::ChunkName name;
  uint64_t length = 0;
  std::string index;  // Its text, if it is an index.
};

struct Pack {
  std::string key;
  std::vector<PackedChunk> chunks;  // End to end. An index comes after the chunks that it names.
};

struct BeginUpload {
  CheckpointId archive;
  bool built_in = false;
  std::optional<CheckpointId> template_archive;  // Kept for as long as this one is.
};

struct FinishUpload {
  CheckpointId archive;
  std::string manifest_key;
  uint64_t manifest_bytes = 0;
  std::vector<storage::ArchivedFile> files;
};

struct OpenArchive {
  storage::ArchiveKeys keys;
  std::string manifest_key;
  std::vector<storage::ArchivedFile> files;
};

// Control calls the node. Code::unavailable or Code::no_space is the store's fault.
class ArchiveService {
 public:
  virtual ~ArchiveService() = default;

  // Sends what the store lacks of a checkpoint in the pool, and of its template. Code::not_found
  // if it is not in the pool, Code::gone if it was deleted meanwhile.
  virtual Task<Result<void>> upload(CheckpointId id) = 0;

  // Writes these chunks of one pack end to end as another. Code::conflict if the pack lacks them.
  virtual Task<Result<void>> copy_chunks(std::vector<ChunkPlace> chunks, std::string to) = 0;

  virtual Task<Result<void>> remove_object(std::string key) = 0;
};

// The node calls control. The calls of an upload give Code::gone once its checkpoint is deleted.
class Catalogue {
 public:
  virtual ~Catalogue() = default;

  // Begins it, or takes it up again. Gives nothing if it is complete already.
  virtual Task<Result<std::optional<storage::ArchiveKeys>>> begin_upload(BeginUpload upload) = 0;

  // Gives those that exist. They stay until the upload is complete or its checkpoint deleted,
  // whatever becomes of this attempt.
  virtual Task<Result<std::vector<storage::ChunkName>>> pin_chunks(
      CheckpointId archive, std::vector<storage::ChunkName> names) = 0;

  // Comes before each put. The object is removed if the job ends without having recorded it.
  virtual Task<Result<void>> announce_object(JobId job, std::string key) = 0;

  // Its chunks exist from now on, and are pinned.
  virtual Task<Result<void>> record_pack(CheckpointId archive, Pack pack) = 0;
  virtual Task<Result<void>> finish_upload(FinishUpload upload) = 0;

  // Pins a complete archive, with all its chunks, until the job ends. Else Code::not_found.
  virtual Task<Result<OpenArchive>> open_archive(JobId job, CheckpointId archive) = 0;

  // A few uploaded checkpoints that are likely to have much in common with this one.
  virtual Task<Result<std::vector<CheckpointId>>> list_relatives(CheckpointId id) = 0;
  virtual Task<Result<std::vector<storage::ChunkName>>> read_index(storage::ChunkName name) = 0;

  // Even a pinned chunk may move to another pack, so ask again if it is not found there.
  virtual Task<Result<std::vector<ChunkPlace>>> locate_chunks(
      std::vector<storage::ChunkName> names) = 0;

  // The checkpoints that are uploaded, those least likely to be restored first.
  virtual Task<Result<std::vector<CheckpointId>>> list_uploaded() = 0;

  // A job that is cut short ends when control next starts.
  virtual Task<void> end_job(JobId job) = 0;
};

}  // namespace airlock::node
