#include "guest/system/host_link.h"

#include <fcntl.h>
#include <sys/socket.h>
// This needs the header above.
#include <linux/vm_sockets.h>

#include "base/async_fd.h"
#include "base/file.h"
#include "base/text.h"
#include "guest/system/boot.h"
#include "model/guest_network.h"

namespace airlock::guest {
namespace {

using guest_network::vsock_port;

Task<Result<void>> serve_serial(channel::Handler handler) {
  CO_TRY_LET(device, find_device("/sys/class/virtio-ports", "vport", "name", "airlock"));
  CO_TRY_LET(port, open_file(device, O_RDWR | O_NONBLOCK));
  co_await channel::serve_port(std::move(port), std::move(handler));
  co_return fail(Code::internal, "the channel has closed");
}

Task<Result<Fd>> accept_host(AsyncFd& listener) {
  for (;;) {
    CO_TRY(co_await listener.wait_readable());
    sockaddr_vm peer{};
    socklen_t size = sizeof peer;
    Fd connection(accept4(listener.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_CLOEXEC));
    if (!connection && errno != EAGAIN) co_return fail_errno("accept the host's connection");
    // Any user in the guest can connect too, over vsock's loopback.
    if (connection && peer.svm_cid == VMADDR_CID_HOST) co_return std::move(connection);
  }
}

Task<Result<void>> serve_vsock(channel::Handler handler) {
  Fd fd(socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_vm address{
      .svm_family = AF_VSOCK, .svm_port = vsock_port, .svm_cid = VMADDR_CID_ANY};
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(fd.get(), 8) != 0) {
    co_return fail_errno("listen on vsock port {}", vsock_port);
  }
  AsyncFd listener(co_await this_executor, std::move(fd));
  co_await channel::serve([&] { return accept_host(listener); }, std::move(handler));
  co_return fail(Code::internal, "the channel has closed");
}

}  // namespace

Task<Result<void>> serve_host(channel::Handler handler) {
  CO_TRY_LET(command_line, read_file("/proc/cmdline"));
  for (const auto word : split(trim(command_line), ' ')) {
    if (word == "airlock.channel=serial") co_return co_await serve_serial(std::move(handler));
    if (word == "airlock.channel=vsock") co_return co_await serve_vsock(std::move(handler));
  }
  co_return fail(Code::invalid_argument, "the kernel's command line has no airlock.channel");
}

}  // namespace airlock::guest
