#include "guest/commands/cgroups.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "base/file.h"
#include "guest/system/counters.h"

namespace airlock::guest {
namespace {

// Keeps a start quick however many cgroups are held by background children.
constexpr size_t max_tries = 4;

std::optional<uint64_t> read_counter(const Fd& file, std::string_view name) {
  std::array<char, 256> text;
  const ssize_t size = pread(file.get(), text.data(), text.size(), 0);
  if (size < 0) return std::nullopt;
  return find_counter({text.data(), static_cast<size_t>(size)}, name);
}

}  // namespace

bool CommandCgroups::Cgroup::ran_out_of_memory() const {
  return read_counter(memory_events_, "oom_kill").value_or(0) > earlier_kills_;
}

bool CommandCgroups::Cgroup::claim() {
  // One beneath which a command has made others may refuse to hold processes.
  struct stat status{};
  if (read_counter(events_, "populated") != 0 || fstat(fd(), &status) != 0 || status.st_nlink > 2) {
    return false;
  }
  earlier_kills_ = read_counter(memory_events_, "oom_kill").value_or(0);
  return true;
}

void CommandCgroups::GiveBack::operator()(Cgroup* cgroup) const {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.emplace_back(cgroup);
}

Result<CommandCgroups::Lease> CommandCgroups::take() {
  std::unique_lock lock(mutex_);
  for (size_t tries = std::min(max_tries, idle_.size()); tries > 0; --tries) {
    auto cgroup = std::move(idle_.back());
    idle_.pop_back();
    if (cgroup->claim()) return Lease(cgroup.release(), {this});
    idle_.push_front(std::move(cgroup));
  }
  const std::string path = fmt::format("{}/{}", parent_, made_++);
  lock.unlock();

  if (mkdir(path.c_str(), 0755) != 0) return fail_errno("make the cgroup {}", path);
  TRY_LET(folder, open_file(path, O_RDONLY | O_DIRECTORY));
  TRY_LET(events, open_file(path + "/cgroup.events", O_RDONLY));
  TRY_LET(memory_events, open_file(path + "/memory.events", O_RDONLY));
  auto cgroup = std::make_unique<Cgroup>();
  cgroup->folder_ = std::move(folder);
  cgroup->events_ = std::move(events);
  cgroup->memory_events_ = std::move(memory_events);
  return Lease(cgroup.release(), {this});
}

}  // namespace airlock::guest
