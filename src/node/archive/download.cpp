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

// So that the store, the CPU and the disk all work at once. Each holds a pack in memory.
constexpr size_t fetches_at_once = 4;

// Neighbours in a file are written together, while they fit the CPU's cache.
constexpr size_t max_write_bytes = 512 * KiB;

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
  auto place() const { return std::pair(file, offset); }
  uint32_t end() const { return chunk.offset + chunk.length; }
};

Result<void> write_at(const Fd& file, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return Failure(error_from_errno(errno));
    bytes.remove_prefix(put);
    offset += put;
  }
  return ok();
}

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
    rest_ = wanted_;
    Task<void> all = fetch_in_turn(percent);
    for (size_t more = 1; more < fetches_at_once; ++more) {
      all = both(std::move(all), fetch_in_turn(percent));
    }
    co_await std::move(all);
    co_return outcome_;
  }

 private:
  std::span<const Wanted> take_run() {
    const auto last = std::ranges::adjacent_find(rest_, [](const Wanted& one, const Wanted& next) {
      return next.chunk.pack != one.chunk.pack || next.chunk.offset > one.end() + max_gap;
    });
    const size_t count = last == rest_.end() ? rest_.size() : last - rest_.begin() + 1;
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  Task<void> fetch_in_turn(int& percent) {
    while (outcome_ && !rest_.empty()) {
      const auto run = take_run();
      auto fetched = co_await fetch(run);
      if (outcome_) outcome_ = std::move(fetched);
      fetched_ += run.size();
      percent = static_cast<int>(100 * fetched_ / wanted_.size());
    }
  }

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
    const storage::PartOpener opener(keys_, inventory_.place_of(run.front().chunk).pack);
    std::vector<Wanted> in_place(run.begin(), run.end());
    std::ranges::sort(in_place, {}, &Wanted::place);
    std::string stretch;
    for (auto each = in_place.begin(); each != in_place.end(); ++each) {
      const DraftFile& file = files_[each->file];
      const size_t start =
          std::min<size_t>(each->chunk.offset - run.front().chunk.offset, bytes.size());
      const auto plain =
          opener.open(each->chunk.offset, bytes.substr(start, each->chunk.length), chunk_bytes);
      if (!plain || plain->size() != std::min(chunk_bytes, file.size - each->offset)) {
        return refuse(*each, "is damaged, or has been swapped for another");
      }
      stretch += *plain;
      const uint64_t end = each->offset + plain->size();
      const bool goes_on =
          each + 1 != in_place.end() && each[1].place() == std::pair(each->file, end);
      if (goes_on && stretch.size() < max_write_bytes) continue;
      TRY(write_at(file.fd, end - stretch.size(), stretch));
      stretch.clear();
    }
    // The sync at the end then finds little left to do.
    for (const DraftFile& file : files_)
      sync_file_range(file.fd.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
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
  std::span<const Wanted> rest_;  // Of those, what nobody has begun to fetch.
  size_t fetched_ = 0;
  Result<void> outcome_;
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
