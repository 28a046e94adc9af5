#pragma once

#include "node/archive_service.h"
#include "node/service.h"

namespace airlock::control {

class Lender;
struct Parts;

// Answers one node. It is given keys and secrets only for what has been placed on it, and nothing
// while it is lost: anything else is Code::forbidden.
class Desk final : public node::Listener, public node::Catalogue {
 public:
  Desk(const Parts& parts, std::shared_ptr<Lender> lender, NodeId node)
      : parts_(parts), lender_(std::move(lender)), node_(std::move(node)) {}

  // Whether the node is the one to start that epoch. Code::gone if not.
  Task<Result<void>> confirm(SandboxId id, Epoch epoch);

  // Returns at once; the sandbox is recovered, or ended, in the background.
  Task<void> sandbox_died(node::HeldSandbox sandbox) override;
  Task<egress::SecretAnswer> lend_secrets(SandboxId id, egress::SecretRequest request) override;
  Task<Result<std::vector<RuntimeId>>> runtimes_in_use() override;
  node::Catalogue& catalogue() override { return *this; }

  Task<Result<node::ArchiveAccess>> access(CheckpointId checkpoint) override;
  Task<Result<bool>> is_sound(CheckpointId archive) override;
  Task<Result<std::vector<CheckpointId>>> begin(ArchiveName archive,
                                                std::optional<CheckpointId> root,
                                                std::vector<CheckpointId> bases) override;
  Task<Result<std::vector<NamedChunk>>> find_chunks(CheckpointId archive,
                                                    std::vector<std::string> names) override;
  Task<Result<void>> announce_pack(CheckpointId archive, std::string pack) override;
  Task<Result<void>> record_pack(CheckpointId archive, std::string pack, uint64_t bytes,
                                 std::vector<NamedChunk> chunks) override;
  Task<Result<void>> complete(ArchiveName archive, std::vector<std::string> packs,
                              uint64_t manifest_bytes) override;
  Task<Result<void>> report_damage(std::string pack) override;
  Task<Result<std::vector<CheckpointId>>> list_evictable() override;

 private:
  const Parts& parts_;
  std::shared_ptr<Lender> lender_;
  NodeId node_;
};

}  // namespace airlock::control
