#include "vmm/vmm.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "vmm/backends.h"

namespace airlock::vmm {

Vm::Vm(const Executor& executor, Host host, Machine machine, supervisor::JailedProcess jailed)
    : host_(std::move(host)),
      machine_(std::move(machine)),
      process_(executor, std::move(jailed.process)),
      console_(std::move(jailed.console)) {}

std::string Vm::own_file(std::string_view name) const {
  return fmt::format("{}/{}", host_.layout.vm_files(machine_.id), name);
}

std::string Vm::checkpoint_file(const CheckpointId& checkpoint, std::string_view name) const {
  return fmt::format("{}/{}", host_.layout.checkpoint(checkpoint), name);
}

// Neither call waits for a disk.
std::optional<Duration> Vm::cpu_time() const {
  const auto about = read_file(fmt::format("/proc/self/fdinfo/{}", process_.get())).value_or("");
  for (const auto line : split(about, '\n')) {
    if (!line.starts_with("Pid:")) continue;
    const auto pid = parse_integer<pid_t>(trim(line.substr(4))).value_or(0);
    clockid_t clock{};
    timespec used{};
    if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
      break;
    return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  }
  return std::nullopt;
}

std::string Vm::last_words() const {
  constexpr size_t shown = 600;
  std::string printed(64 * KiB, '\0');
  if (pread(console_.get(), printed.data(), printed.size(), 0) < 0) return "";
  std::erase_if(printed, [](char c) { return c == '\0' || c == '\r'; });
  // What follows a panic's first line is a stack trace.
  const size_t panic = printed.rfind("Kernel panic");
  if (panic != std::string::npos)
    printed.resize(std::min(printed.find('\n', panic), printed.size()));
  const auto text = trim(printed);
  if (text.empty()) return "";
  return "; it last printed: " + printable(text.substr(text.size() - std::min(text.size(), shown)));
}

Task<std::string> Vm::ended() {
  std::ignore = co_await process_.wait_readable();
  // Calls to the guest are waiting for this, so a busy supervisor costs only the detail.
  const auto ending = co_await with_deadline(host_.supervisor->remove(machine_.id),
                                             patient_deadline(1s), "the supervisor is busy");
  co_return fmt::format("the VMM {}{}", ending.value_or("ended"), last_words());
}

Task<Result<void>> Vm::kill() {
  CO_TRY(co_await host_.supervisor->remove(machine_.id));
  co_return ok();
}

Result<void> make_own_file(const std::string& path, uint64_t size) {
  TRY(remove_tree(path));
  TRY_LET(file, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  if (fchmod(file.get(), own_file_mode) != 0 ||
      ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
    return fail_errno("make {}", path);
  }
  return {};
}

Task<Result<std::shared_ptr<Vm>>> start(Host host, Machine machine) {
  const auto start_backend =
      machine.backend == Backend::firecracker ? start_firecracker : start_qemu;
  auto vm = co_await start_backend(host, machine);
  if (vm) co_return vm;
  if (const auto removed = co_await host.supervisor->remove(machine.id); !removed) {
    log::warn("remove the jail of VM {}: {}", machine.id.str(), removed.error().message);
  }
  co_return wrap(vm.error(), "start {}", to_string(machine.backend));
}

Task<Result<std::shared_ptr<Vm>>> adopt(Host host, Machine machine) {
  CO_TRY_LET(jailed, co_await host.supervisor->find(machine.id));
  const auto adopt_backend =
      machine.backend == Backend::firecracker ? adopt_firecracker : adopt_qemu;
  co_return co_await adopt_backend(host, machine, std::move(jailed));
}

}  // namespace airlock::vmm
