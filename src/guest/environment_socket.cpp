#include "guest/environment_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/async_fd.h"
#include "base/log.h"

namespace airlock::guest {
namespace {

Result<Fd> listen_at(const std::string& name) {
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (!listener || bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener.get(), 64) != 0) {
    return fail_errno("listen at @{}", name);
  }
  return listener;
}

std::string records_of(const pb::Identity& identity) {
  std::string records;
  for (const pb::Pair& pair : identity.environment()) {
    records.append(pair.name()).append("=").append(pair.value()).push_back('\0');
  }
  return records;
}

}  // namespace

Task<void> serve_environment(std::string name, std::function<Identity()> identity) {
  const Executor executor = co_await this_executor;
  auto socket = listen_at(name);
  if (!socket) co_return log::warn("{}", socket.error().message);
  AsyncFd listener(executor, std::move(*socket));
  // One at a time, so that clients cannot make init grow.
  while (co_await listener.wait_readable()) {
    Fd accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted) {
      co_await sleep_for(10ms);
      continue;
    }
    AsyncFd client(executor, std::move(accepted));
    const std::string records = records_of(*identity());
    std::ignore = co_await with_deadline(client.write_all(records), deadline_in(5s), "");
  }
}

}  // namespace airlock::guest
