#include "storage/checkpoints.h"
#include "storage/vm_folders.h"
#include "support/testing.h"

namespace airlock::storage {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const auto vm = must(VmId::parse("vm1"));
const auto checkpoint = must(CheckpointId::parse("cp1"));
const Manifest manifest{
    Backend::firecracker, must(RuntimeId::parse("rt1")), {2, 1024, 10240}, 1, "a CPU"};

// These two are format 1 as it was first stored. Every later release must read them.
constexpr auto stored_record =
    R"({"format":1,"backend":"qemu-kvm","runtime":"rt1","vcpus":2,"memoryMiB":1024,)"
    R"("diskMiB":10240,"origin":"cp1","sandbox":"sb1","epoch":3})"
    "\n";
constexpr auto stored_manifest =
    R"({"format":1,"backend":"firecracker","runtime":"rt1","vcpus":2,"memoryMiB":1024,)"
    R"("diskMiB":10240,"machine":1,"cpu":"a CPU"})"
    "\n";

struct Pool {
  Pool() {
    for (const auto& path :
         {layout.pool(), layout.checkpoints(), layout.vms(), layout.set_aside()}) {
      must(make_folder(path, 0700));
    }
  }
  TemporaryFolder folder;
  Layout layout{folder.path()};
};

void touch(const std::string& path) {
  must(replace_file(path, "x", 0600, Durability::survives_process));
}

TEST(Records, ReadFormatOne) {
  const auto record = must(parse_vm_record(vm, stored_record));
  EXPECT_EQ(record.machine.backend, Backend::qemu_kvm);
  EXPECT_EQ(record.machine.shape, manifest.shape);
  EXPECT_EQ(record.machine.origin, checkpoint);
  EXPECT_EQ(record.tenant->sandbox.str(), "sb1");
  EXPECT_EQ(record.tenant->epoch, 3);
  EXPECT_EQ(record.machine.version, 2);
  EXPECT_EQ(serialize(must(parse_vm_record(vm, serialize(record)))), serialize(record));
  EXPECT_EQ(serialize(must(parse_manifest(stored_manifest))), serialize(manifest));
}

TEST(Records, OfALaterFormatAreRefusedByName) {
  EXPECT_THAT(parse_vm_record(vm, R"({"format":2})"), FailsWith(Code::unsupported, "format 2"));
  EXPECT_THAT(parse_manifest(R"({"format":2})"), FailsWith(Code::unsupported, "format 2"));
}

TEST(Records, ThatAPowerCutEmptiedAreMissingAndOthersDamaged) {
  const Pool pool;
  must(make_folder(pool.layout.vm(vm), 0700));
  EXPECT_THAT(read_vm_record(pool.layout, vm), FailsWith(Code::not_found, "record.json"));
  must(replace_file(pool.layout.vm(vm) + "/record.json", "", 0600, Durability::survives_process));
  EXPECT_THAT(read_vm_record(pool.layout, vm), FailsWith(Code::not_found, "is empty"));
  touch(pool.layout.vm(vm) + "/record.json");
  EXPECT_THAT(read_vm_record(pool.layout, vm), FailsWith(Code::invalid_argument, "record.json"));
}

TEST(VmFolders, ThatAreSetAsideKeepTheirFilesAndAreNoLongerListed) {
  const Pool pool;
  must(make_folder(pool.layout.vm(vm), 0700));
  touch(pool.layout.vm(vm) + "/work");
  EXPECT_THAT(must(list_vm_folders(pool.layout)), ElementsAre(vm));
  EXPECT_TRUE(exists(must(set_vm_folder_aside(pool.layout, vm)) + "/work"));
  EXPECT_THAT(must(list_vm_folders(pool.layout)), IsEmpty());
}

TEST(Checkpoints, TakeTheirNameOnlyWhenWhole) {
  const Pool pool;
  const auto draft = must(draft_checkpoint(pool.layout, checkpoint));
  touch(draft + "/state");
  touch(draft + "/disk");
  EXPECT_THAT(commit_checkpoint(pool.layout, checkpoint, manifest),
              FailsWith(Code::not_found, "memory"));
  EXPECT_THAT(must(list_checkpoints(pool.layout)), IsEmpty());

  touch(draft + "/memory");
  must(commit_checkpoint(pool.layout, checkpoint, manifest));
  EXPECT_THAT(must(list_checkpoints(pool.layout)), ElementsAre(checkpoint));
  EXPECT_EQ(must(read_manifest(pool.layout, checkpoint)).cpu, "a CPU");
}

TEST(Checkpoints, ThatACrashLeftUnfinishedAreRemoved) {
  const Pool pool;
  must(make_folder(pool.layout.checkpoint(checkpoint), 0755));
  touch(must(draft_checkpoint(pool.layout, CheckpointId::generate())) + "/state");
  must(remove_unfinished_checkpoints(pool.layout));
  EXPECT_THAT(must(list_folder(pool.layout.checkpoints())), ElementsAre("cp1"));
}

}  // namespace
}  // namespace airlock::storage
