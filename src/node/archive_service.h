#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "model/archive.h"

// What control and a node know of each other about the object store. As in node/service.h, it is
// all plain data.
namespace airlock::node {

struct ArchiveAccess {
  ProjectId project;
  ArchiveKeys keys;
};

struct Upload {
  CheckpointId checkpoint;
  ArchiveAccess access;
  std::vector<CheckpointId> relatives;  // Uploaded, and likely to share blocks with it.
};

// Control calls the node.
class ArchiveService {
 public:
  virtual ~ArchiveService() = default;

  // Uploads its template first, if need be. It can be cancelled, and a repeat sends only what had
  // not arrived. Code::not_found if the checkpoint is not in the pool.
  virtual Task<Result<void>> upload(Upload job) = 0;

  // Looks afresh whether the store has all of it.
  virtual Task<Result<void>> verify(CheckpointId id, ArchiveAccess access) = 0;
  virtual Task<Result<void>> remove_object(std::string key) = 0;
};

// The node calls control, whose database alone says what the store holds. A pack that an archive
// has been told of is pinned by it, and is not collected.
class Catalogue {
 public:
  virtual ~Catalogue() = default;

  // Code::not_found unless the checkpoint has been uploaded.
  virtual Task<Result<ArchiveAccess>> access(CheckpointId checkpoint) = 0;

  // Whether it is complete, and no pack of it is known to be damaged.
  virtual Task<Result<bool>> is_sound(CheckpointId archive) = 0;

  // `root` is the archive of its template. Pins the packs of those bases that are sound, and gives
  // those.
  virtual Task<Result<std::vector<CheckpointId>>> begin(ArchiveName archive,
                                                        std::optional<CheckpointId> root,
                                                        std::vector<CheckpointId> bases) = 0;

  // Those of the chunks that are stored.
  virtual Task<Result<std::vector<NamedChunk>>> find_chunks(CheckpointId archive,
                                                            std::vector<std::string> names) = 0;

  // Before a pack is put, so that no crash leaves one that nobody knows of; and after.
  virtual Task<Result<void>> announce_pack(CheckpointId archive, std::string pack) = 0;
  virtual Task<Result<void>> record_pack(CheckpointId archive, std::string pack, uint64_t bytes,
                                         std::vector<NamedChunk> chunks) = 0;

  // Once its manifest is stored. It lets go of all packs but these.
  virtual Task<Result<void>> complete(ArchiveName archive, std::vector<std::string> packs,
                                      uint64_t manifest_bytes) = 0;

  // No later upload relies on the pack.
  virtual Task<Result<void>> report_damage(std::string pack) = 0;

  // Checkpoints whose archives are sound, those least likely to be wanted first.
  virtual Task<Result<std::vector<CheckpointId>>> list_evictable() = 0;
};

}  // namespace airlock::node
