#include "base/digest.h"
#include "storage/archive/chunks.h"
#include "storage/archive/inventory.h"
#include "support/testing.h"

namespace airlock::storage {
namespace {

using testing::ElementsAre;

const ArchiveKeys keys{std::string(32, 'i'), std::string(32, 'p')};
const ArchiveKeys strangers{keys.installation, std::string(32, 'q')};

TEST(Chunk, OpensOnlyWhereItWasPutWithItsProjectsKeyAndUnchanged) {
  const std::string pack = "projects/a/packs/a";
  const std::string plain(chunk_bytes, 'x');
  const std::string sealed = seal_part(keys, pack, 15, plain);
  EXPECT_LT(sealed.size(), 100);
  EXPECT_EQ(open_part(keys, pack, 15, sealed, chunk_bytes), plain);

  EXPECT_FALSE(open_part(keys, pack, 16, sealed, chunk_bytes));
  EXPECT_FALSE(open_part(keys, "projects/a/packs/b", 15, sealed, chunk_bytes));
  EXPECT_FALSE(open_part(strangers, pack, 15, sealed, chunk_bytes));
  EXPECT_FALSE(open_part(keys, pack, 15, sealed, chunk_bytes - 1));
  for (size_t at = 0; at < sealed.size(); ++at) {
    std::string flipped = sealed;
    flipped[at] ^= 1;
    EXPECT_FALSE(open_part(keys, pack, 15, flipped, chunk_bytes)) << at;
    EXPECT_FALSE(open_part(keys, pack, 15, sealed.substr(0, at), chunk_bytes)) << at;
  }
  EXPECT_NE(chunk_name(keys.project, sha256(plain)), chunk_name(strangers.project, sha256(plain)));
}

TEST(Chunk, IsSharedOnlyIfEveryBlockOfItIs) {
  constexpr uint64_t size = 5 * chunk_bytes - 1;
  const std::vector<Extent> whole = {{0, 3 * chunk_bytes, GiB, true}};
  const std::vector<Extent> written = {
      {0, chunk_bytes + 4096, GiB, true},
      {chunk_bytes + 4096, 4096, 2 * GiB, true},
      {chunk_bytes + 8192, 2 * chunk_bytes - 8192, GiB + chunk_bytes + 8192, true},
      {4 * chunk_bytes, 4096, 3 * GiB, true}};
  EXPECT_THAT(find_shared_chunks(written, whole, size),
              ElementsAre(true, false, true, true, false));
  EXPECT_THAT(find_shared_chunks(whole, {}, size), ElementsAre(false, false, false, true, true));
  const std::vector<Extent> unlocated = {{0, 4096}};
  EXPECT_THAT(find_shared_chunks(unlocated, unlocated, 4096), ElementsAre(false));
}

TEST(Inventory, ComesBackWholeAndOnlyUnderItsOwnName) {
  const ArchiveName name{CheckpointId::generate(), ProjectId::generate()};
  Inventory inventory{.manifest = {.backend = Backend::firecracker,
                                   .runtime = must(RuntimeId::parse("0123456789abcdef")),
                                   .shape = {2, 1024, 10240},
                                   .cpu = "any",
                                   .contents = Contents::disk}};
  const std::vector<ChunkPlace> places = {{"a", 900, 100}, {}, {"b", 15, 7}, {"a", 15, 885}};
  auto& disk = inventory.files["disk"];
  disk.size = 3 * chunk_bytes + 1;
  for (const auto& place : places) disk.chunks.push_back(inventory.refer_to(place));
  const std::string sealed = seal_inventory(keys, name, inventory);

  const Inventory opened = must(open_inventory(keys, name, sealed));
  std::vector<ChunkPlace> found;
  for (const auto& chunk : opened.files.at("disk").chunks) found.push_back(opened.place_of(chunk));
  EXPECT_EQ(found, places);
  EXPECT_THAT(open_inventory(keys, {CheckpointId::generate(), name.project}, sealed),
              FailsWith(Code::conflict, "swapped"));
  EXPECT_THAT(open_inventory(keys, name, "airlock-manifest 2\n"),
              FailsWith(Code::conflict, "later format"));
}

}  // namespace
}  // namespace airlock::storage
