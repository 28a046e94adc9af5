#include "supervisor/gateway_jail.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "supervisor/jail.h"
#include "supervisor/seccomp.h"

namespace airlock::supervisor {
namespace {

// It cannot bind or listen, so it is nothing on the host's network but a client.
constexpr std::string_view allowed_calls =
    "accept4 brk clock_gettime close connect epoll_create1 epoll_ctl epoll_pwait epoll_wait "
    "eventfd2 exit exit_group fcntl futex getpid getrandom getsockname getsockopt gettimeofday "
    "madvise mremap munmap pread64 pwrite64 read readv recvfrom recvmsg restart_syscall "
    "rt_sigprocmask rt_sigreturn sendmsg sendto setsockopt shutdown time timerfd_create "
    "timerfd_settime write writev";

}  // namespace

Result<void> install_gateway_filter() {
  constexpr uint64_t socket_kind = 0xf;
  constexpr uint64_t non_blocking = 0x5421;  // FIONBIO
  std::vector<Narrowed> narrowed = {{SYS_mmap, {{2, PROT_EXEC, 0}}},
                                    {SYS_mprotect, {{2, PROT_EXEC, 0}}},
                                    {SYS_ioctl, {{1, UINT32_MAX, non_blocking}}}};
  for (const uint64_t family : {AF_INET, AF_INET6}) {
    for (const uint64_t kind : {SOCK_STREAM, SOCK_DGRAM}) {
      narrowed.push_back(
          {SYS_socket, {{0, UINT32_MAX, family}, {1, socket_kind, kind}, {2, UINT32_MAX, 0}}});
    }
  }
  TRY_LET(filter, compile_filter(allowed_calls, narrowed));
  return install_filter(filter);
}

Result<void> confine_gateway(const Layout& layout, uid_t uid) {
  if (getpid() != 1) return fail(Code::forbidden, "only `airlock serve` starts this program");
  prctl(PR_SET_NAME, "airlock-gateway");
  TRY(mount_jail_tmpfs(layout));
  if (chdir(layout.jails().c_str()) != 0) return fail_errno("enter the jail");
  TRY(leave_host_behind(uid));
  return install_gateway_filter();
}

}  // namespace airlock::supervisor
