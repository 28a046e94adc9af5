#include <boost/json/parse.hpp>

#include "firecracker_rig.h"
#include "support/async_test.h"
#include "vmm/firecracker_requests.h"

namespace airlock::vmm {
namespace {

using State = FirecrackerModel::State;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr auto snapshot = "PUT /snapshot/create";

std::string stored(const Rig& rig, const CheckpointId& checkpoint, const std::string& name) {
  return must(read_file(rig.host.layout.checkpoint(checkpoint) + "/" + name, 16 * MiB));
}

std::vector<std::string> own_files(const Rig& rig, const Vm& vm) {
  return must(list_folder(rig.host.layout.vm_files(vm.machine().id)));
}

// Bytes and operations a second.
std::pair<int64_t, int64_t> disk_limits(const FirecrackerModel& model) {
  const auto rate = [&](const char* name) {
    const auto& bucket = model.resources.at("/drives/root").at("rate_limiter").at(name);
    return bucket.at("size").as_int64() * 1000 / bucket.at("refill_time").as_int64();
  };
  return {rate("bandwidth"), rate("ops")};
}

// Lets the guest write a page, takes a checkpoint, and checks that it holds all of the memory.
Task<CheckpointId> write_and_checkpoint(Rig& rig, Vm& vm, size_t page) {
  rig.model(vm).guest_writes(page, static_cast<char>('a' + page));
  const auto checkpoint = must(co_await rig.checkpoint(vm));
  EXPECT_TRUE(stored(rig, checkpoint, "memory") == rig.model(vm).memory) << "after page " << page;
  co_return checkpoint;
}

ASYNC_TEST(FirecrackerStandIn, RefusesWhatTheApiDoesNotDocument) {
  const auto rig = co_await Rig::make();
  FirecrackerModel model(rig->host.layout, rig->new_machine());
  const auto refuses = [&](const char* method, const char* path, const char* body,
                           const char* why) {
    EXPECT_THAT(model.handle(method, path, json::parse(body)), FailsWith(Code::protocol, why));
  };
  refuses("POST", "/vsock", "{}", "no such route");
  refuses("PUT", "/vsock", R"({"guest_cid": 3})", "missing field `uds_path`");
  refuses("PUT", "/vsock", R"({"guest_cid": 2, "uds_path": "/v"})",
          "invalid value for `guest_cid`");
  refuses("PUT", "/vsock", R"({"guest_cid": "3", "uds_path": "/v"})",
          "invalid value for `guest_cid`");
  refuses("PUT", "/entropy", R"({"rate_limiter": {"bytes": {}}})", "unknown field `bytes`");
  refuses("PATCH", "/vm", R"({"state": "Running"})", "invalid value for `state`");
  refuses("PATCH", "/vm", R"({"state": "Paused"})", "before starting");
  refuses("PUT", "/actions", R"({"action_type": "InstanceStart"})", "no kernel");

  for (const auto& request : firecracker::start_requests(rig->new_machine(), {})) {
    must(model.handle(request.method, request.path, json::parse(json::serialize(request.body))));
    if (request.path != "/machine-config") continue;
    refuses(
        "PUT", "/snapshot/load",
        R"({"snapshot_path": "s", "mem_backend": {"backend_type": "File", "backend_path": "m"}})",
        "have been configured");
  }
  refuses("PUT", "/entropy", "{}", "after starting");
  refuses("PUT", "/snapshot/create", R"({"snapshot_path": "s", "mem_file_path": "m"})",
          "not paused");
}

ASYNC_TEST(Firecracker, BootsWithEveryDeviceThatASandboxNeeds) {
  const auto rig = co_await Rig::make();
  rig->refused_connections = 3;
  const auto vm = must(co_await rig->start());
  const auto& model = rig->model(*vm);
  const auto& has = model.resources;
  EXPECT_EQ(model.state, State::running);
  EXPECT_EQ(has.at("/machine-config").at("vcpu_count"), 2);
  EXPECT_THAT(has.at("/boot-source").at("boot_args").as_string().c_str(),
              HasSubstr("airlock.channel=vsock"));
  EXPECT_EQ(has.at("/network-interfaces/eth0").at("host_dev_name"), "tap0");
  EXPECT_EQ(has.at("/drives/root").at("cache_type"), "Writeback");
  EXPECT_EQ(has.at("/drives/root").at("is_read_only"), false);
  EXPECT_EQ(has.at("/drives/modules").at("is_read_only"), true);
  EXPECT_EQ(has.at("/vsock").at("uds_path"), "/channel.sock");
  EXPECT_EQ(has.at("/balloon").at("free_page_reporting"), true);
  EXPECT_TRUE(has.contains("/entropy"));
  EXPECT_EQ(disk_limits(model), std::pair(1000L, 10L));
}

ASYNC_TEST(Firecracker, ARefusedStartQuotesFirecrackerAsPlainText) {
  for (const auto* route : {"PUT /machine-config", "PUT /drives/root", "PUT /actions"}) {
    const auto rig = co_await Rig::make();
    rig->faults[route] = {Fault::refuse, "KVM is \x1b[2Jbusy"};
    const auto vm = co_await rig->start();
    EXPECT_THAT(vm,
                FailsWith(Code::internal, route + (" (400): " + printable("KVM is \x1b[2Jbusy"))));
    EXPECT_EQ(rig->requests.back(), route);
  }
}

ASYNC_TEST(Firecracker, OneThatDiesWhileStartingIsQuoted) {
  const auto rig = co_await Rig::make();
  rig->faults["PUT /actions"] = {Fault::die, "bad syscall (59)"};
  EXPECT_THAT(co_await rig->start(),
              FailsWith(Code::internal, "exited with status 1; it last printed: bad syscall (59)"));
  rig->dying_words = "the jailer cannot mknod";
  EXPECT_THAT(co_await rig->start(), FailsWith(Code::internal, "the jailer cannot mknod"));
}

ASYNC_TEST(Firecracker, ACheckpointIsThreeReadOnlyFilesAndLeavesNoneWithTheVm) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->requests.clear();
  const auto checkpoint = co_await write_and_checkpoint(*rig, *vm, 1);
  EXPECT_THAT(rig->requests, ElementsAre("PATCH /vm Paused", snapshot, "PATCH /vm Resumed"));
  EXPECT_EQ(stored(*rig, checkpoint, "disk"), "disk of " + vm->machine().id.str());
  for (const auto* name : {"/state", "/memory", "/disk"}) {
    EXPECT_EQ(std::filesystem::status(rig->host.layout.checkpoint(checkpoint) + name).permissions(),
              std::filesystem::perms(0444));
  }
  EXPECT_THAT(own_files(*rig, *vm), ElementsAre("disk"));
}

ASYNC_TEST(Firecracker, EachDiffLiesOverItsParentAndLeavesThatAlone) {
  const auto rig = co_await Rig::make();
  const auto source = must(co_await rig->start());
  const auto first = co_await write_and_checkpoint(*rig, *source, 1);
  const auto first_memory = rig->model(*source).memory;
  source->committed(first);
  const auto second = co_await write_and_checkpoint(*rig, *source, 2);

  const auto fork = must(co_await rig->start(second));
  EXPECT_TRUE(rig->model(*fork).memory == rig->model(*source).memory);
  fork->committed(co_await write_and_checkpoint(*rig, *fork, 3));
  co_await write_and_checkpoint(*rig, *fork, 4);

  EXPECT_THAT(rig->model(*source).snapshot_types, ElementsAre("Diff", "Diff"));
  EXPECT_THAT(rig->model(*fork).snapshot_types, ElementsAre("Diff", "Diff"));
  EXPECT_TRUE(stored(*rig, first, "memory") == first_memory);
}

ASYNC_TEST(Firecracker, ASnapshotIsFullAfterOneThatWasNotCommitted) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  co_await write_and_checkpoint(*rig, *vm, 1);
  vm->committed(co_await write_and_checkpoint(*rig, *vm, 2));
  co_await write_and_checkpoint(*rig, *vm, 3);
  EXPECT_THAT(rig->model(*vm).snapshot_types, ElementsAre("Diff", "Full", "Diff"));
}

ASYNC_TEST(Firecracker, AfterAnyFailedStepTheVmRunsOnAndTheNextCheckpointIsWhole) {
  for (const auto* route : {"PATCH /vm Paused", snapshot, "PATCH /vm Resumed"}) {
    for (const auto kind : {Fault::refuse, Fault::refuse_after_doing, Fault::hang_up}) {
      const auto rig = co_await Rig::make();
      const auto vm = must(co_await rig->start());
      const auto first = co_await write_and_checkpoint(*rig, *vm, 1);
      vm->committed(first);
      rig->model(*vm).guest_writes(2, 'x');

      rig->faults[route] = {kind, "it went wrong"};
      EXPECT_THAT(co_await rig->checkpoint(*vm),
                  kind == Fault::hang_up ? FailsWith(Code::unavailable, +"did not answer")
                                         : FailsWith(Code::internal, +"it went wrong"));
      co_await rig->runs(*vm);
      EXPECT_THAT(own_files(*rig, *vm), ElementsAre("disk"));

      vm->committed(first);  // A caller's slip must not make a diff over the wrong parent.
      co_await write_and_checkpoint(*rig, *vm, 3);
      EXPECT_EQ(rig->model(*vm).snapshot_types.back(), "Full");
    }
  }
}

ASYNC_TEST(Firecracker, AFullDiskIsToldApartFromOtherFaults) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->faults[snapshot] = {Fault::refuse,
                           "Cannot write memory file: No space left on device (os error 28)"};
  EXPECT_THAT(co_await rig->checkpoint(*vm), FailsWith(Code::no_space, "Cannot write memory file"));
}

ASYNC_TEST(Firecracker, TheVmRunsOnIfItsCheckpointIsCancelled) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->model(*vm).guest_writes(1, 'x');
  rig->faults[snapshot] = {Fault::stall};
  EXPECT_FALSE(co_await unless(rig->stalled(), rig->checkpoint(*vm)));
  EXPECT_EQ(rig->model(*vm).state, State::paused);
  rig->end_stall();
  co_await rig->runs(*vm);
  co_await write_and_checkpoint(*rig, *vm, 2);
}

ASYNC_TEST(Firecracker, OneThatDiesInASnapshotFailsItAndLeavesNoFile) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->faults[snapshot] = {Fault::die, "out of luck"};
  EXPECT_THAT(co_await rig->checkpoint(*vm),
              FailsWith(Code::unavailable, "did not answer PUT /snapshot/create"));
  EXPECT_THAT(co_await vm->ended(), HasSubstr("out of luck"));
  EXPECT_THAT(own_files(*rig, *vm), ElementsAre("disk"));
}

ASYNC_TEST(Firecracker, ARestoredVmGetsTodaysDiskLimitsEvenIfThereAreNone) {
  const auto rig = co_await Rig::make();
  const auto source = must(co_await rig->start());
  const auto checkpoint = must(co_await rig->checkpoint(*source));
  rig->host.disk_rate = {.bytes_per_second = 7000, .operations_per_second = 0};
  const auto vm = must(co_await rig->start(checkpoint));
  EXPECT_EQ(rig->model(*vm).state, State::running);
  EXPECT_EQ(disk_limits(rig->model(*vm)), std::pair(7000L, 0L));
}

ASYNC_TEST(Firecracker, AnAdoptedVmIsResumedGetsTodaysLimitsAndStartsWithAFullSnapshot) {
  const auto rig = co_await Rig::make();
  const auto earlier = must(co_await rig->start());
  earlier->committed(co_await write_and_checkpoint(*rig, *earlier, 1));
  rig->model(*earlier).state = State::paused;
  must(make_own_file(rig->host.layout.vm_files(earlier->machine().id) + "/memory", MiB));

  rig->host.disk_rate = {.bytes_per_second = 0, .operations_per_second = 70};
  const auto vm = co_await rig->adopt(earlier->machine());
  EXPECT_EQ(disk_limits(rig->model(*vm)), std::pair(0L, 70L));
  EXPECT_THAT(own_files(*rig, *vm), ElementsAre("disk"));
  co_await write_and_checkpoint(*rig, *vm, 2);
  EXPECT_EQ(rig->model(*vm).snapshot_types.back(), "Full");
}

ASYNC_TEST(Firecracker, DiallingTakesNoByteOfTheGuests) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->vsock_answer += "hello";
  AsyncFd socket(co_await this_executor, must(co_await vm->dial()));
  std::array<char, 16> buffer{};
  const auto size = must(co_await socket.read_some(buffer));
  EXPECT_EQ(std::string(buffer.data(), size), "hello");
}

ASYNC_TEST(Firecracker, DiallingFailsUnlessTheAnswerIsOk) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  rig->vsock_answer = "";
  EXPECT_THAT(co_await vm->dial(),
              FailsWith(Code::unavailable, "does not listen on vsock port 1024"));
  for (const auto& answer : {std::string("NO\n"), "OK " + std::string(100, '1')}) {
    rig->vsock_answer = answer;
    EXPECT_THAT(co_await vm->dial(), FailsWith(Code::protocol, "answered CONNECT with"));
  }
}

ASYNC_TEST(Firecracker, ASnapshotEndsTheConnectionThatTheGuestHasForgotten) {
  const auto rig = co_await Rig::make();
  const auto vm = must(co_await rig->start());
  AsyncFd socket(co_await this_executor, must(co_await vm->dial()));
  must(co_await rig->checkpoint(*vm));
  char byte = 0;
  EXPECT_EQ(must(co_await socket.read_some({&byte, 1})), 0U);
}

}  // namespace
}  // namespace airlock::vmm
