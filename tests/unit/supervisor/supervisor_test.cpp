#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "supervisor/data_directory.h"
#include "supervisor/gateway_jail.h"
#include "supervisor/jails.h"
#include "supervisor/protocol.h"
#include "supervisor/qemu_command.h"
#include "supervisor/qemu_filter.h"
#include "support/testing.h"

namespace airlock::supervisor {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

Machine a_machine() {
  return {VmId::generate(),
          Backend::qemu_kvm,
          RuntimeId::generate(),
          {2, 1024, 10240},
          CheckpointId::generate()};
}

Account this_user() { return {getuid(), getgid()}; }

TEST(Protocol, CarriesAMachine) {
  const auto sent = a_machine();
  const auto received = must(parse_machine(launch_request(sent, {})));
  EXPECT_EQ(qemu_command(received, {}, {}), qemu_command(sent, {}, {}));
  EXPECT_EQ(std::tie(received.id, received.runtime, received.origin),
            std::tie(sent.id, sent.runtime, sent.origin));
}

TEST(Protocol, RefusesAPathWhereAnIdBelongs) {
  for (const auto field : {&Request::vm, &Request::runtime, &Request::origin}) {
    auto request = launch_request(a_machine(), {});
    request.*field = IdText("../../etc");
    EXPECT_THAT(parse_machine(request), FailsWith(Code::invalid_argument, "is not a valid"));
  }
}

TEST(Protocol, RefusesAnImpossibleShape) {
  auto request = launch_request(a_machine(), {});
  request.shape.vcpus = 0;
  EXPECT_THAT(parse_machine(request), FailsWith(Code::invalid_argument, "0 vCPUs"));
}

TEST(Protocol, RefusesAMachineOfALaterRelease) {
  auto machine = a_machine();
  machine.version = machine_version + 1;
  EXPECT_THAT(parse_machine(launch_request(machine, {})),
              FailsWith(Code::invalid_argument, "no machine version"));
}

TEST(Protocol, PassesDescriptorsAndNoticesAPacketOfAnotherSize) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  Fd sender(ends[0]);
  const Fd receiver(ends[1]);
  std::vector<Fd> fds;
  fds.push_back(must(open_file("/dev/null", O_RDONLY)));
  std::array<std::byte, 8> packet{};

  must(send_packet(sender.get(), packet, fds));
  EXPECT_EQ(must(receive_packet(receiver.get(), packet)).size(), 1);
  must(send_packet(sender.get(), std::span(packet).first(4), {}));
  EXPECT_THAT(receive_packet(receiver.get(), packet),
              FailsWith(Code::protocol, "different builds"));
  sender = {};
  EXPECT_THAT(receive_packet(receiver.get(), packet), FailsWith(Code::unavailable, "ended"));
}

TEST(QemuCommand, MapsACheckpointPrivatelyAndLoadsNoKernel) {
  const auto command = qemu_command(a_machine(), {}, {});
  EXPECT_THAT(command, Contains(HasSubstr("mem-path=/checkpoint/memory,share=off,readonly=on")));
  EXPECT_THAT(command, Not(Contains("-kernel")));
}

TEST(QemuCommand, HasLegacyTimersOnlyForTheCheckpointsThatHoldThem) {
  auto machine = a_machine();
  EXPECT_THAT(qemu_command(machine, {}, {}), Contains(testing::EndsWith(",pit=off,pic=off")));
  machine.version = 2;
  EXPECT_THAT(qemu_command(must(parse_machine(launch_request(machine, {}))), {}, {}),
              Contains("microvm,acpi=on,rtc=on,memory-backend=ram,suppress-vmdesc=on"));
}

TEST(QemuFilter, AllowsNoSocketProcessNamespaceOrFilesystemTrick) {
  must(compile_qemu_filter());
  const pid_t child = fork();
  if (child == 0) {
    const auto refused = [](long result) { return result == -1 && errno == ENOSYS; };
    const bool held = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install_qemu_filter() &&
                      syscall(SYS_getpid) > 0 &&
                      refused(syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0)) &&
                      refused(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) &&
                      refused(syscall(SYS_unshare, CLONE_NEWUSER)) &&
                      refused(syscall(SYS_fallocate, -1, FALLOC_FL_KEEP_SIZE, 0, 1)) &&
                      !refused(syscall(SYS_fallocate, -1, 0, 0, 1)) &&
                      refused(syscall(SYS_ioctl, -1, FICLONE, -1));
    syscall(SYS_exit_group, held ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(GatewayFilter, AllowsNoFileProcessOrListenerAndOnlyTcpAndUdpSockets) {
  const pid_t child = fork();
  if (child == 0) {
    const auto refused = [](long result) { return result == -1 && errno == ENOSYS; };
    const bool held =
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install_gateway_filter() &&
        syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) >= 0 &&
        refused(syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0)) &&
        refused(syscall(SYS_socket, AF_INET, SOCK_RAW, 0)) &&
        refused(syscall(SYS_socket, AF_INET, SOCK_DGRAM, 1)) &&
        refused(syscall(SYS_listen, -1, 1)) && refused(syscall(SYS_openat, -1, "/", 0)) &&
        refused(syscall(SYS_execve, "/", 0, 0)) && refused(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    syscall(SYS_exit_group, held ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(DataDirectory, ThatHoldsSomethingElseIsLeftAlone) {
  const TemporaryFolder folder;
  must(make_folder(folder / "photos", 0700));
  EXPECT_THAT(claim_data_directory(folder.path(), this_user()),
              FailsWith(Code::conflict, "photos"));
}

TEST(DataDirectory, ThatOthersCouldHavePreparedIsRefused) {
  const TemporaryFolder folder;
  const Layout layout{folder.path()};
  must(replace_file(layout.settings(), "", 0666, Durability::survives_process));
  EXPECT_THAT(check_trusted(layout), FailsWith(Code::forbidden, "airlock.toml"));

  must(rename_path(layout.settings(), layout.server_lock()));
  must(make_folder(layout.root, 0777));
  EXPECT_THAT(check_trusted(layout), FailsWith(Code::forbidden, "others than root"));
}

TEST(DataDirectory, HasOneServer) {
  const TemporaryFolder folder;
  const Layout layout{folder.path()};
  EXPECT_EQ(running_server(layout), std::nullopt);
  auto lock = must(lock_as_server(layout));
  EXPECT_EQ(running_server(layout), getpid());
  EXPECT_THAT(lock_as_server(layout), FailsWith(Code::conflict, std::to_string(getpid())));
  lock = {};
  EXPECT_EQ(running_server(layout), std::nullopt);
}

TEST(Jails, NeverSignalAProcessThatOnlyHasTheRecordedPid) {
  const TemporaryFolder folder;
  const Layout layout{folder.path()};
  const auto vm = VmId::generate();
  must(make_folder(layout.jails(), 0700));
  must(replace_file(layout.jails() + "/" + vm.str(),
                    fmt::format("{} 1 an-earlier-boot\n", getpid()), 0600,
                    Durability::survives_process));
  {
    Jails jails(layout);
    EXPECT_THAT(jails.find(vm), FailsWith(Code::not_found, "has ended"));
    EXPECT_FALSE(must(jails.remove(vm)).dying);
  }
  Cgroups::remove_if_empty(layout);
  EXPECT_THAT(must(list_jails(layout)), testing::IsEmpty());
}

}  // namespace
}  // namespace airlock::supervisor
