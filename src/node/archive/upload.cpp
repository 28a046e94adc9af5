#include "node/archive/upload.h"

#include <fcntl.h>

#include <algorithm>
#include <span>

#include "base/digest.h"
#include "base/file.h"
#include "storage/archive/chunks.h"
#include "storage/checkpoints.h"

namespace airlock::node {
namespace {

using storage::chunk_bytes;
using storage::Inventory;

constexpr size_t chunks_at_once = 128;
constexpr size_t pack_bytes = 4 * MiB;

// A checkpoint in the pool, and the name of its archive.
struct Source {
  CheckpointId local;
  ArchiveName archive;
};

struct ReadChunk {
  size_t number = 0;
  std::string bytes;
  std::string name;
  std::string name_in_templates;
};

// Fills in the chunks that are holes, or lie in the same blocks as a twin's, without reading any.
// Gives the numbers of the rest. Blocks.
Result<std::vector<size_t>> inherit(const Fd& source, std::string_view name,
                                    const std::vector<Twin>& twins, Inventory& inventory) {
  TRY_LET(size, file_size(source.get()));
  TRY_LET(extents, storage::list_extents(source));
  auto& file = inventory.files[std::string(name)];
  file = {size, std::vector<Inventory::Chunk>(storage::count_chunks(size))};
  auto known = storage::find_shared_chunks(extents, {}, size);
  for (const Twin& twin : twins) {
    const auto theirs = twin.inventory.files.find(name);
    if (theirs == twin.inventory.files.end() || theirs->second.size != size) continue;
    TRY_LET(other, open_file(fmt::format("{}/{}", twin.folder, name), O_RDONLY));
    TRY_LET(other_extents, storage::list_extents(other));
    const auto shared = storage::find_shared_chunks(extents, other_extents, size);
    for (size_t at = 0; at < known.size(); ++at) {
      if (known[at] || !shared[at]) continue;
      known[at] = true;
      file.chunks[at] = inventory.refer_to(twin.inventory.place_of(theirs->second.chunks[at]));
    }
  }
  std::vector<size_t> unknown;
  for (size_t at = 0; at < known.size(); ++at) {
    if (!known[at]) unknown.push_back(at);
  }
  return unknown;
}

class Uploader {
 public:
  Uploader(Depot& depot, const ArchiveKeys& keys, Source source, storage::Manifest manifest)
      : depot_(depot), keys_(keys), source_(std::move(source)), inventory_{std::move(manifest)} {}

  Task<Result<void>> run(std::optional<CheckpointId> root, std::vector<Source> bases) {
    std::vector<CheckpointId> ids;
    ids.reserve(bases.size());
    for (const Source& base : bases) ids.push_back(base.archive.id);
    CO_TRY_LET(pinned, co_await depot_.catalogue->begin(source_.archive, std::move(root), ids));
    std::vector<Twin> twins;
    for (const Source& base : bases) {
      if (std::erase(pinned, base.archive.id) == 0) continue;
      auto twin = co_await depot_.open_twin(keys_, base.local, base.archive);
      if (twin) twins.push_back(std::move(*twin));
    }

    for (const auto name : storage::files_of(inventory_.manifest))
      CO_TRY(co_await add_file(name, twins));
    CO_TRY(co_await put_pack());
    CO_TRY(co_await depot_.check_present(inventory_.packs));
    auto sealed = co_await depot_.background.run(
        [&] { return storage::seal_inventory(keys_, source_.archive, inventory_); });
    const size_t size = sealed.size();
    CO_TRY(co_await depot_.store->put(source_.archive.manifest_key(), std::move(sealed)));
    co_return co_await depot_.catalogue->complete(source_.archive, inventory_.packs, size);
  }

 private:
  Task<Result<void>> add_file(std::string_view name, const std::vector<Twin>& twins) {
    const auto path = fmt::format("{}/{}", depot_.layout.checkpoint(source_.local), name);
    CO_TRY_LET(source, co_await depot_.background.run([&] { return open_file(path, O_RDONLY); }));
    CO_TRY_LET(unknown, co_await depot_.background.run(
                            [&] { return inherit(source, name, twins, inventory_); }));
    auto& file = inventory_.files.find(name)->second;
    for (std::span<const size_t> rest = unknown; !rest.empty();) {
      const auto numbers = rest.first(std::min(rest.size(), chunks_at_once));
      rest = rest.subspan(numbers.size());
      CO_TRY_LET(chunks,
                 co_await depot_.background.run([&] { return read(source, file.size, numbers); }));
      std::vector<std::string> names;
      for (const ReadChunk& chunk : chunks)
        names.insert(names.end(), {chunk.name, chunk.name_in_templates});
      CO_TRY_LET(stored,
                 co_await depot_.catalogue->find_chunks(source_.archive.id, std::move(names)));
      co_await depot_.background.run([&] { place(chunks, stored, file); });
      if (pack_.size() >= pack_bytes) CO_TRY(co_await put_pack());
    }
    co_return ok();
  }

  // Leaves out those that are zeros. Blocks.
  Result<std::vector<ReadChunk>> read(const Fd& source, uint64_t size,
                                      std::span<const size_t> numbers) const {
    std::vector<ReadChunk> chunks;
    for (const size_t number : numbers) {
      const uint64_t offset = number * chunk_bytes;
      std::string bytes(std::min(chunk_bytes, size - offset), '\0');
      if (pread(source.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
          std::ssize(bytes)) {
        return fail_errno("read checkpoint {}", source_.local.str());
      }
      if (bytes[0] == '\0' && std::equal(bytes.begin() + 1, bytes.end(), bytes.begin())) continue;
      const std::string digest = sha256(bytes);
      chunks.push_back(
          {number, std::move(bytes),
           storage::chunk_name(keys_.of_object(source_.archive.manifest_key()), digest),
           storage::chunk_name(keys_.installation, digest)});
    }
    return chunks;
  }

  // Adds to the open pack those that are neither stored nor in it yet.
  void place(const std::vector<ReadChunk>& chunks, const std::vector<NamedChunk>& stored,
             Inventory::File& file) {
    for (const ReadChunk& chunk : chunks) {
      const auto is_it = [&](const NamedChunk& other) {
        return other.name == chunk.name || other.name == chunk.name_in_templates;
      };
      if (const auto found = std::ranges::find_if(stored, is_it); found != stored.end()) {
        file.chunks[chunk.number] = inventory_.refer_to(found->place);
        continue;
      }
      const auto [entry, is_new] = in_pack_.try_emplace(chunk.name);
      if (is_new) {
        const auto offset = static_cast<uint32_t>(pack_.size());
        pack_ += storage::seal_part(keys_, pack_key_, offset, chunk.bytes);
        entry->second = {pack_key_, offset, static_cast<uint32_t>(pack_.size() - offset)};
      }
      file.chunks[chunk.number] = inventory_.refer_to(entry->second);
    }
  }

  Task<Result<void>> put_pack() {
    if (in_pack_.empty()) co_return ok();
    const std::string key = std::exchange(pack_key_, source_.archive.new_pack_key());
    const size_t size = pack_.size();
    std::vector<NamedChunk> chunks;
    for (const auto& [name, place] : std::exchange(in_pack_, {})) chunks.push_back({name, place});
    CO_TRY(co_await depot_.catalogue->announce_pack(source_.archive.id, key));
    CO_TRY(
        co_await depot_.store->put(key, std::exchange(pack_, std::string(storage::pack_header))));
    co_return co_await depot_.catalogue->record_pack(source_.archive.id, key, size,
                                                     std::move(chunks));
  }

  Depot& depot_;
  const ArchiveKeys& keys_;
  Source source_;
  Inventory inventory_;
  std::string pack_key_ = source_.archive.new_pack_key();
  std::string pack_{storage::pack_header};
  std::map<std::string, ChunkPlace> in_pack_;
};

Task<Result<storage::Manifest>> manifest_of(const Layout& layout, const CheckpointId& id) {
  co_return co_await offload([&] { return storage::read_manifest(layout, id); });
}

// Nothing if the template has left the pool.
Task<Result<std::optional<Source>>> upload_template(Depot& depot, const ArchiveKeys& keys,
                                                    const CheckpointId& root) {
  const auto hold = co_await depot.shelf->hold(root);
  const auto archive = co_await depot.archive_of_template(root);
  if (!archive && archive.error().code == Code::not_found) co_return std::nullopt;
  CO_TRY(archive);
  const Source source{root, *archive};
  CO_TRY_LET(sound, co_await depot.catalogue->is_sound(archive->id));
  if (sound) co_return source;
  CO_TRY_LET(manifest, co_await manifest_of(depot.layout, root));
  Uploader uploader(depot, keys, source, manifest);
  CO_TRY(co_await uploader.run(std::nullopt, {}));
  co_return source;
}

}  // namespace

Task<Result<void>> upload_checkpoint(Depot& depot, Upload job) {
  const auto& [project, keys] = job.access;
  const auto hold = co_await depot.shelf->hold(job.checkpoint);
  CO_TRY_LET(manifest, co_await manifest_of(depot.layout, job.checkpoint));
  if (manifest.parent) job.relatives.insert(job.relatives.begin(), *manifest.parent);
  std::vector<Source> bases;
  bases.reserve(job.relatives.size() + 1);
  for (const auto& relative : job.relatives) bases.push_back({relative, {relative, project}});

  std::optional<CheckpointId> root;
  if (manifest.root) {
    CO_TRY_LET(source, co_await upload_template(depot, keys, *manifest.root));
    if (source) root = bases.emplace_back(*source).archive.id;
  }
  Uploader uploader(depot, keys, {job.checkpoint, {job.checkpoint, project}}, manifest);
  co_return co_await uploader.run(std::move(root), std::move(bases));
}

}  // namespace airlock::node
