#include "storage/archive/inventory.h"

#include <bit>
#include <cstring>

#include "base/json.h"
#include "storage/archive/chunks.h"
#include "storage/checkpoints.h"

namespace airlock::storage {
namespace {

constexpr std::string_view magic = "airlock-manifest ";
constexpr std::string_view header = "airlock-manifest 1\n";
constexpr size_t max_table_bytes = 1 * GiB;

using Chunk = Inventory::Chunk;
static_assert(std::endian::native == std::endian::little && sizeof(Chunk) == 12);

// An offset is stored less the end of the chunk before, which mostly makes it 0.
void append_table(std::string& text, const std::vector<Chunk>& chunks) {
  uint32_t end = 0;
  for (Chunk chunk : chunks) {
    chunk.offset -= std::exchange(end, chunk.offset + chunk.length);
    text.append(reinterpret_cast<const char*>(&chunk), sizeof chunk);
  }
}

Result<std::vector<Chunk>> take_table(std::string_view& rest, size_t count, size_t packs) {
  if (rest.size() / sizeof(Chunk) < count) return fail(Code::conflict, "it is cut short");
  std::vector<Chunk> chunks(count);
  uint32_t end = 0;
  for (Chunk& chunk : chunks) {
    std::memcpy(&chunk, &rest[0], sizeof chunk);
    rest.remove_prefix(sizeof chunk);
    chunk.offset += end;
    end = chunk.offset + chunk.length;
    if (chunk.pack > packs) return fail(Code::conflict, "it names a pack that it does not list");
  }
  return chunks;
}

Result<Inventory> parse(std::string_view rest) {
  const size_t line_end = rest.find('\n');
  TRY_LET(object, parse_json_object(rest.substr(0, line_end)));
  rest.remove_prefix(line_end + 1);
  Fields fields(object);
  TRY_LET(manifest, parse_manifest(fields.required_string("manifest")));
  Inventory inventory{.manifest = manifest, .packs = fields.strings("packs")};
  Fields sizes = fields.object("sizes");
  for (const auto name : files_of(manifest)) {
    const auto size = static_cast<uint64_t>(sizes.required_integer(name, 0));
    TRY_LET(chunks, take_table(rest, count_chunks(size), inventory.packs.size()));
    inventory.files.emplace(name, Inventory::File{size, std::move(chunks)});
  }
  TRY(fields.check());
  return inventory;
}

}  // namespace

ChunkPlace Inventory::place_of(const Chunk& chunk) const {
  return chunk.pack == 0 ? ChunkPlace()
                         : ChunkPlace{packs[chunk.pack - 1], chunk.offset, chunk.length};
}

Chunk Inventory::refer_to(const ChunkPlace& place) {
  if (place.pack.empty()) return {};
  const auto [entry, is_new] = pack_numbers.try_emplace(place.pack, packs.size() + 1);
  if (is_new) packs.push_back(place.pack);
  return {entry->second, place.offset, place.length};
}

std::string seal_inventory(const ArchiveKeys& keys, const ArchiveName& name,
                           const Inventory& inventory) {
  json::object sizes;
  std::string tables;
  for (const auto file_name : files_of(inventory.manifest)) {
    const auto& file = inventory.files.at(std::string(file_name));
    sizes[file_name] = file.size;
    append_table(tables, file.chunks);
  }
  const json::object object{{"manifest", serialize(inventory.manifest)},
                            {"packs", json::array(inventory.packs.begin(), inventory.packs.end())},
                            {"sizes", std::move(sizes)}};
  return std::string(header) + seal_part(keys, name.manifest_key(), header.size(),
                                         json::serialize(object) + "\n" + tables);
}

Result<Inventory> open_inventory(const ArchiveKeys& keys, const ArchiveName& name,
                                 std::string_view sealed) {
  const auto refuse = [&](std::string_view why) {
    return fail(Code::conflict, "its manifest {} {}", name.manifest_key(), why);
  };
  if (sealed.starts_with(magic) && !sealed.starts_with(header)) {
    return refuse("has a later format than this release reads");
  }
  const auto plain = sealed.starts_with(header)
                         ? open_part(keys, name.manifest_key(), header.size(),
                                     sealed.substr(header.size()), max_table_bytes)
                         : std::nullopt;
  if (!plain) return refuse("is damaged, or has been swapped for another");
  auto inventory = parse(*plain);
  if (!inventory) return refuse("cannot be read: " + inventory.error().message);
  return inventory;
}

}  // namespace airlock::storage
