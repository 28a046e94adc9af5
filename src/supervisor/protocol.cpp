#include "supervisor/protocol.h"

#include <sys/socket.h>

#include <cstring>

namespace airlock::supervisor {
namespace {

constexpr size_t max_fds = 3;
constexpr uint32_t max_vcpus = 255;
constexpr uint32_t max_memory_mib = 1 << 22;

struct Envelope {
  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_fds * sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Request launch_request(const Machine& machine, DiskRate rate) {
  return {.operation = Operation::launch,
          .backend = Text<16>(to_string(machine.backend)),
          .vm = IdText(machine.id.str()),
          .runtime = IdText(machine.runtime.str()),
          .origin = machine.origin ? IdText(machine.origin->str()) : IdText(),
          .shape = machine.shape,
          .machine_version = machine.version,
          .disk_rate = rate};
}

Result<Machine> parse_machine(const Request& request) {
  TRY_LET(id, VmId::parse(request.vm.view()));
  TRY_LET(runtime, RuntimeId::parse(request.runtime.view()));
  const auto backend = parse_backend(request.backend.view());
  if (!backend) return fail(Code::invalid_argument, "there is no such backend");
  const Shape shape = request.shape;
  if (shape.vcpus == 0 || shape.vcpus > max_vcpus || shape.memory_mib == 0 ||
      shape.memory_mib > max_memory_mib) {
    return fail(Code::invalid_argument, "no VM can have {} vCPUs and {} MiB of memory", shape.vcpus,
                shape.memory_mib);
  }
  if (!is_known_machine_version(request.machine_version)) {
    return fail(Code::invalid_argument, "there is no machine version {}", request.machine_version);
  }
  Machine machine{id, *backend, runtime, shape, std::nullopt, request.machine_version};
  if (!request.origin.view().empty()) {
    TRY_LET(origin, CheckpointId::parse(request.origin.view()));
    machine.origin = origin;
  }
  return machine;
}

Result<void> send_packet(int socket, std::span<const std::byte> packet,
                         const std::vector<Fd>& fds) {
  if (fds.size() > max_fds) return fail(Code::internal, "too many descriptors for one packet");
  Envelope envelope{.data = {const_cast<std::byte*>(packet.data()), packet.size()}};
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(fds.size() * sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  for (size_t i = 0; i < fds.size(); ++i) {
    const int fd = fds[i].get();
    std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  }
  envelope.header.msg_controllen = fds.empty() ? 0 : CMSG_SPACE(fds.size() * sizeof(int));
  if (sendmsg(socket, &envelope.header, MSG_NOSIGNAL) < 0) return fail_errno("send");
  return {};
}

Result<std::vector<Fd>> receive_packet(int socket, std::span<std::byte> packet) {
  Envelope envelope{.data = {packet.data(), packet.size()}};
  const ssize_t size = recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC);
  if (size < 0) return fail_errno("receive");
  std::vector<Fd> fds;
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  if (size == 0) return fail(Code::unavailable, "it has ended");
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    return fail(Code::internal, "this process has too many open files");
  }
  if (static_cast<size_t>(size) != packet.size() || (envelope.header.msg_flags & MSG_TRUNC) != 0) {
    return fail(Code::protocol, "airlock and airlock-supervisor come from different builds");
  }
  return fds;
}

}  // namespace airlock::supervisor
