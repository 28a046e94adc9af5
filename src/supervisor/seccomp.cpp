#include "supervisor/seccomp.h"

#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstring>
#include <memory>

#include "base/file.h"
#include "base/text.h"

namespace airlock::supervisor {

Result<Filter> compile_filter(std::string_view allowed, const std::vector<Narrowed>& narrowed) {
  const std::unique_ptr<void, decltype(&seccomp_release)> rules(
      seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), &seccomp_release);
  if (!rules) return fail(Code::internal, "this kernel has no seccomp");
  for (const auto name : split(allowed, ' ')) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (seccomp_rule_add_array(rules.get(), SCMP_ACT_ALLOW, call, 0, nullptr) != 0) {
      return fail(Code::internal, "libseccomp does not know {}", name);
    }
  }
  for (const auto& [call, tests] : narrowed) {
    std::vector<scmp_arg_cmp> all;
    all.reserve(tests.size());
    for (const auto& test : tests) {
      all.push_back({test.argument, SCMP_CMP_MASKED_EQ, test.bits, test.value});
    }
    if (seccomp_rule_add_array(rules.get(), SCMP_ACT_ALLOW, call, all.size(), all.data()) != 0) {
      return fail(Code::internal, "libseccomp refused a rule for system call {}", call);
    }
  }

  const Fd output(memfd_create("filter", MFD_CLOEXEC));
  if (seccomp_export_bpf(rules.get(), output.get()) != 0) {
    return fail(Code::internal, "cannot compile a seccomp filter");
  }
  lseek(output.get(), 0, SEEK_SET);
  TRY_LET(bytes, read_all(output.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  Filter filter(bytes.size() / sizeof(sock_filter));
  std::memcpy(filter.data(), bytes.data(), filter.size() * sizeof(sock_filter));
  return filter;
}

Result<void> install_filter(Filter& filter) {
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    return fail_errno("install a seccomp filter");
  }
  return ok();
}

}  // namespace airlock::supervisor
