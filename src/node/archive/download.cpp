#include "node/archive/download.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "base/file.h"
#include "storage/archive/chunks.h"
#include "storage/checkpoints.h"

namespace airlock::node {
namespace {

using storage::chunk_bytes;
using storage::Inventory;

// A longer stretch of a pack that is not wanted is worth a request of its own.
constexpr uint32_t max_gap = 256 * KiB;

struct DraftFile {
  std::string name;
  uint64_t size = 0;
  Fd fd;
};

struct Wanted {
  Inventory::Chunk chunk;
  size_t file = 0;
  uint64_t offset = 0;

  auto order() const { return std::pair(chunk.pack, chunk.offset); }
  uint32_t end() const { return chunk.offset + chunk.length; }
};

class Downloader {
 public:
  Downloader(Depot& depot, const ArchiveKeys& keys, const Inventory& inventory)
      : depot_(depot), keys_(keys), inventory_(inventory) {}

  // Makes the draft's files, and lists the chunks that they lack. Blocks.
  Result<void> lay_out(const std::string& draft, const Twin* twin) {
    for (const auto& [name, file] : inventory_.files) {
      const auto path = fmt::format("{}/{}", draft, name);
      const Inventory::File* base = nullptr;
      if (twin != nullptr && twin->inventory.files.contains(name))
        base = &twin->inventory.files.at(name);
      if (base != nullptr && (base->size != file.size ||
                              !reflink(fmt::format("{}/{}", twin->folder, name), path, 0600))) {
        base = nullptr;
      }
      TRY_LET(fd, open_file(path, O_WRONLY | O_CREAT));
      if (ftruncate(fd.get(), static_cast<off_t>(file.size)) != 0 ||
          fchmod(fd.get(), name == storage::names_file ? 0400 : 0444) != 0) {
        return fail_errno("make {}", path);
      }
      for (size_t at = 0; at < file.chunks.size(); ++at) {
        const auto& chunk = file.chunks[at];
        const auto there =
            base != nullptr ? twin->inventory.place_of(base->chunks[at]) : ChunkPlace();
        if (inventory_.place_of(chunk) == there) continue;
        if (chunk.pack != 0) {
          wanted_.push_back({chunk, files_.size(), at * chunk_bytes});
        } else if (fallocate(fd.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                             static_cast<off_t>(at * chunk_bytes), chunk_bytes) != 0) {
          return fail_errno("write {}", path);
        }
      }
      files_.push_back({name, file.size, std::move(fd)});
    }
    std::ranges::sort(wanted_, {}, &Wanted::order);
    return ok();
  }

  Task<Result<void>> fill(int& percent) {
    for (auto first = wanted_.begin(); first != wanted_.end();) {
      auto last =
          std::adjacent_find(first, wanted_.end(), [](const Wanted& one, const Wanted& next) {
            return next.chunk.pack != one.chunk.pack || next.chunk.offset > one.end() + max_gap;
          });
      if (last != wanted_.end()) ++last;
      CO_TRY(co_await fetch({first, last}));
      first = last;
      percent = static_cast<int>(100 * (first - wanted_.begin()) / std::ssize(wanted_));
    }
    co_return ok();
  }

 private:
  // They are neighbours in one pack.
  Task<Result<void>> fetch(std::span<const Wanted> run) {
    const std::string pack = inventory_.place_of(run.front().chunk).pack;
    const uint32_t start = run.front().chunk.offset;
    const auto bytes = co_await depot_.store->get_part(pack, start, run.back().end() - start);
    if (!bytes && bytes.error().code != Code::not_found) co_return Failure(bytes.error());
    const auto written = bytes ? co_await offload([&] { return write(run, *bytes); })
                               : refuse(run.front(), "is missing from the object store");
    if (!written && written.error().code == Code::conflict) {
      std::ignore = co_await depot_.catalogue->report_damage(pack);
    }
    co_return written;
  }

  Result<void> write(std::span<const Wanted> run, std::string_view bytes) const {
    const std::string pack = inventory_.place_of(run.front().chunk).pack;
    for (const Wanted& each : run) {
      const DraftFile& file = files_[each.file];
      const size_t start =
          std::min<size_t>(each.chunk.offset - run.front().chunk.offset, bytes.size());
      const auto plain = storage::open_part(keys_, pack, each.chunk.offset,
                                            bytes.substr(start, each.chunk.length), chunk_bytes);
      if (!plain || plain->size() != std::min(chunk_bytes, file.size - each.offset)) {
        return refuse(each, "is damaged, or has been swapped for another");
      }
      lseek(file.fd.get(), static_cast<off_t>(each.offset), SEEK_SET);
      TRY(write_all(file.fd.get(), *plain));
    }
    return ok();
  }

  Failure refuse(const Wanted& each, std::string_view why) const {
    return fail(Code::conflict, "the chunk at byte {} of {}, which is byte {} of its {}, {}",
                each.chunk.offset, inventory_.place_of(each.chunk).pack, each.offset,
                files_[each.file].name, why);
  }

  Depot& depot_;
  const ArchiveKeys& keys_;
  const Inventory& inventory_;
  std::vector<DraftFile> files_;
  std::vector<Wanted> wanted_;
};

Task<std::optional<Twin>> find_template(Depot& depot, const ArchiveKeys& keys,
                                        std::optional<CheckpointId> root) {
  if (!root) co_return std::nullopt;
  const auto archive = co_await depot.archive_of_template(*root);
  if (!archive) co_return std::nullopt;
  auto twin = co_await depot.open_twin(keys, *root, *archive);
  co_return twin ? std::optional(std::move(*twin)) : std::nullopt;
}

}  // namespace

Task<Result<void>> download_checkpoint(Depot& depot, CheckpointId id, int& percent) {
  const Layout& layout = depot.layout;
  CO_TRY_LET(access, co_await depot.catalogue->access(id));
  CO_TRY_LET(inventory, co_await depot.load(access.keys, {id, access.project}));
  const auto twin = co_await find_template(depot, access.keys, inventory.manifest.root);

  Downloader downloader(depot, access.keys, inventory);
  auto done = co_await offload([&]() -> Result<void> {
    TRY_LET(draft, storage::draft_checkpoint(layout, id));
    return downloader.lay_out(draft, twin ? &*twin : nullptr);
  });
  if (done) done = co_await downloader.fill(percent);
  co_await offload([&] {
    if (done) done = storage::commit_checkpoint(layout, id, inventory.manifest);
    if (!done) std::ignore = storage::abandon_checkpoint(layout, id);
  });
  co_return done;
}

}  // namespace airlock::node
