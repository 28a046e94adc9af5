#include "supervisor/qemu_filter.h"

#include <linux/falloc.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <array>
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
    "dup2 epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 execve exit exit_group fcntl "
    "fdatasync fstat fstatfs fsync ftruncate futex getcwd getegid geteuid getgid getpeername "
    "getpid getrandom getsockname getsockopt gettid gettimeofday getuid listen lseek madvise "
    "membarrier mmap mprotect mremap msync munmap nanosleep newfstatat openat pipe2 poll ppoll "
    "prctl pread64 preadv prlimit64 pwrite64 pwritev read readlink readv recvfrom recvmsg "
    "restart_syscall rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigtimedwait "
    "sched_getaffinity sched_yield seccomp sendmsg sendto set_robust_list set_tid_address "
    "setsockopt shutdown sigaltstack signalfd4 statfs statx sysinfo tgkill uname write writev";

// A call that is allowed when some bits of one argument have this value.
struct Narrowed {
  int call;
  unsigned argument;
  uint64_t bits;
  uint64_t value;
};

constexpr auto narrowed_calls = std::to_array<Narrowed>({
    {SCMP_SYS(clone), 0, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD},
    // With KEEP_SIZE alone it would take space past the limit on a file's size.
    {SCMP_SYS(fallocate), 1, FALLOC_FL_KEEP_SIZE, 0},
    {SCMP_SYS(fallocate), 1, UINT32_MAX, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE},
    // Those of KVM, and of terminals and sockets; none of a filesystem's.
    {SCMP_SYS(ioctl), 1, 0xff00, 0xae00},
    {SCMP_SYS(ioctl), 1, 0xff00, 0x5400},
});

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
  for (const auto& [call, argument, bits, value] : narrowed_calls) {
    const scmp_arg_cmp test{argument, SCMP_CMP_MASKED_EQ, bits, value};
    if (seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &test) != 0) {
      return fail(Code::internal, "libseccomp refused a rule for system call {}", call);
    }
  }
  const Fd output(memfd_create("filter", MFD_CLOEXEC));
  if (seccomp_export_bpf(filter.get(), output.get()) != 0) {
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
