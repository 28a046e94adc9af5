#include "supervisor/qemu_filter.h"

#include <linux/falloc.h>
#include <sched.h>
#include <sys/syscall.h>

#include "supervisor/seccomp.h"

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

const std::vector<Narrowed> narrowed_calls = {
    {SYS_clone, {{0, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD}}},
    // With KEEP_SIZE alone it would take space past the limit on a file's size.
    {SYS_fallocate, {{1, FALLOC_FL_KEEP_SIZE, 0}}},
    {SYS_fallocate, {{1, UINT32_MAX, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE}}},
    // Those of KVM, and of terminals, sockets and TAPs; none of a filesystem's.
    {SYS_ioctl, {{1, 0xff00, 0xae00}}},
    {SYS_ioctl, {{1, 0xff00, 0x5400}}},
};

Filter compiled;

}  // namespace

Result<void> compile_qemu_filter() {
  TRY_LET(filter, compile_filter(allowed_calls, narrowed_calls));
  compiled = std::move(filter);
  return {};
}

Result<void> install_qemu_filter() { return install_filter(compiled); }

}  // namespace airlock::supervisor
