#include "supervisor/qemu_filter.h"

#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstring>
#include <memory>
#include <vector>

#include "base/file.h"
#include "base/text.h"

namespace airlock::supervisor {
namespace {

// There is no way to make a socket, a process or a namespace. execve is for starting QEMU, whose
// own filter then forbids it.
constexpr std::string_view allowed_calls =
    "accept accept4 access arch_prctl brk clock_getres clock_gettime clock_nanosleep close dup "
    "dup2 "
    "epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 execve exit exit_group fallocate "
    "fcntl "
    "fdatasync fstat fstatfs fsync ftruncate futex getcwd getegid geteuid getgid getpeername "
    "getpid "
    "getrandom getsockname getsockopt gettid gettimeofday getuid ioctl listen lseek madvise "
    "membarrier mmap mprotect mremap msync munmap nanosleep newfstatat openat pipe2 poll ppoll "
    "prctl "
    "pread64 preadv prlimit64 pwrite64 pwritev read readlink readv recvfrom recvmsg "
    "restart_syscall "
    "rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigtimedwait sched_getaffinity "
    "sched_yield seccomp sendmsg sendto set_robust_list set_tid_address setsockopt shutdown "
    "sigaltstack signalfd4 statfs statx sysinfo tgkill uname write writev";

std::vector<sock_filter> compiled;

}  // namespace

Result<void> compile_qemu_filter() {
  // ENOSYS makes libraries fall back: from clone3 to clone, and from io_uring to poll.
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), &seccomp_release);
  if (!filter) return fail(Code::internal, "this kernel has no seccomp");
  for (const auto name : split(allowed_calls, ' ')) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 0, nullptr) != 0) {
      return fail(Code::internal, "libseccomp does not know {}", name);
    }
  }
  const scmp_arg_cmp only_threads{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD | CLONE_NEWUSER,
                                  CLONE_THREAD};
  const Fd output(memfd_create("filter", MFD_CLOEXEC));
  if (seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, &only_threads) !=
          0 ||
      seccomp_export_bpf(filter.get(), output.get()) != 0) {
    return fail(Code::internal, "cannot compile QEMU's seccomp filter");
  }
  lseek(output.get(), 0, SEEK_SET);
  TRY_LET(bytes, read_all(output.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  compiled.resize(bytes.size() / sizeof(sock_filter));
  std::memcpy(compiled.data(), bytes.data(), compiled.size() * sizeof(sock_filter));
  return {};
}

Result<void> install_qemu_filter() {
  const sock_fprog program{static_cast<uint16_t>(compiled.size()), compiled.data()};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    return fail_errno("install QEMU's seccomp filter");
  }
  return {};
}

}  // namespace airlock::supervisor
