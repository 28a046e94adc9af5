#pragma once

#include <memory>
#include <optional>

#include "net/client.h"
#include "supervisor/client.h"
#include "vmm/firecracker_requests.h"

// Firecracker's two sockets. A guest may have taken it over, so its answers are bounded text.
namespace airlock::vmm::firecracker {

// One request at a time. It connects when it has to, and again after a call that broke off.
class Api {
 public:
  Api(std::shared_ptr<supervisor::Client> supervisor, VmId vm)
      : supervisor_(std::move(supervisor)), vm_(std::move(vm)) {}

  // For a Firecracker that has just been launched. The caller sets the deadline.
  Task<Result<void>> await_socket();

  // A refusal quotes Firecracker's own words. Code::unavailable if it hung up, and Code::not_found
  // if it had ended before.
  Task<Result<void>> call(Request request, Duration patience = 10s);

 private:
  Task<Result<void>> connect();

  std::shared_ptr<supervisor::Client> supervisor_;
  VmId vm_;
  std::optional<net::Client> connection_;
};

// Turns a connection to the vsock device's socket into one to the guest's port. The caller sets
// the deadline.
Task<Result<void>> connect_vsock(AsyncFd& socket, uint32_t port);

}  // namespace airlock::vmm::firecracker
