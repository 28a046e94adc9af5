#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "supervisor/machine.h"

// What passes between the node and the supervisor, over a SOCK_SEQPACKET pair. A request holds ids
// and sizes, never a path or a command line. Both programs come from one build.
namespace airlock::supervisor {

// Where the supervisor finds its end.
inline constexpr int service_socket_fd = 3;

enum class Operation : uint8_t {
  greet,           // -> whether cgroup limits apply
  launch,          // -> the process and its console
  find,            // -> the same, for a VMM that an earlier supervisor launched
  connect,         // -> a socket
  open_memory,     // -> maps, pagemap and mem of the process
  remove,          // -> the process if it has yet to end: wait for it and ask again
  launch_gateway,  // These four answer as those for the VMM do.
  find_gateway,
  connect_gateway,
  remove_gateway,
  grow_pool,
  wipe_pool,
  unmount_pool,
  discard_runtime,
  install_image,  // -> a pipe with what its recipe prints
};

template <size_t Size>
struct Text {
  std::array<char, Size> bytes{};

  Text() = default;
  explicit Text(std::string_view text) { text.copy(bytes.data(), Size); }
  std::string_view view() const {
    const std::string_view all(bytes.data(), Size);
    return all.substr(0, all.find('\0'));
  }
};

using IdText = Text<VmId::max_length>;

struct Request {
  uint64_t serial = 0;
  Operation operation = Operation::greet;
  Door door = Door::control;
  Text<16> backend;
  IdText vm;
  IdText runtime;
  IdText origin;
  IdText image;  // The name of a built-in template.
  Shape shape;
  int64_t machine_version = 0;
  DiskRate disk_rate;
};

struct Reply {
  uint64_t serial = 0;
  std::optional<Code> failure;
  bool cgroup_limits = false;
  Text<1024> text;  // The failure's message, or how a removed VMM ended.
};

Request launch_request(const Machine& machine, DiskRate rate);
Result<Machine> parse_machine(const Request& request);

// One packet, with descriptors. On a non-blocking socket, Code::exhausted means "not yet".
Result<void> send_packet(int socket, std::span<const std::byte> packet, const std::vector<Fd>& fds);
Result<std::vector<Fd>> receive_packet(int socket, std::span<std::byte> packet);

}  // namespace airlock::supervisor
