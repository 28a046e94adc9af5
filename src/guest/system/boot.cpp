#include "guest/system/boot.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "base/file.h"
#include "base/interfaces.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/build/copy.h"
#include "model/guest_network.h"

namespace airlock::guest {
namespace {

constexpr Duration max_wait_for_device = 20s;
constexpr unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

struct Mount {
  const char* source;
  const char* target;
  const char* type;
  unsigned long flags;
  const char* options = nullptr;
};

constexpr Mount dev_mount = {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=0755"};
constexpr Mount sys_mount = {"sysfs", "/sys", "sysfs", inert};
constexpr Mount run_mount = {"tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755,size=20%"};
constexpr std::array system_mounts = {
    dev_mount,
    sys_mount,
    Mount{"proc", "/proc", "proc", inert},
    Mount{"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=0620,ptmxmode=0666"},
    Mount{"tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
    Mount{"mqueue", "/dev/mqueue", "mqueue", inert},
    Mount{"cgroup2", "/sys/fs/cgroup", "cgroup2", inert},
};

Result<void> attach(const Mount& what) {
  std::error_code reported_by_mount;
  std::filesystem::create_directories(what.target, reported_by_mount);
  if (mount(what.source, what.target, what.type, what.flags, what.options) != 0) {
    return fail_errno("mount {} on {}", what.source, what.target);
  }
  return ok();
}

// The kernel opens these only if the initramfs has a console of its own.
void open_console() {
  for (;;) {
    Fd console(open("/dev/console", O_RDWR | O_NOCTTY));
    if (!console) console = Fd(open("/dev/null", O_RDWR));
    if (!console || console.get() > STDERR_FILENO) return;
    console.release();
  }
}

Result<void> load_modules() {
  TRY_LET(names, list_folder("/modules"));
  for (const auto& name : names) {
    TRY_LET(module, open_file("/modules/" + name, O_RDONLY));
    if (syscall(SYS_finit_module, module.get(), "", 0) != 0 && errno != ENODEV) {
      log::warn("{}", fail_errno("load {}", name).value().message);
    }
  }
  return ok();
}

Result<void> switch_root(const std::string& disk) {
  TRY(attach({disk.c_str(), "/disk", "ext4", MS_NOATIME, "nodiscard,noinit_itable"}));
  // Nothing else would ever free the memory that the initramfs takes.
  TRY(remove_tree("/modules"));
  TRY(remove_tree("/init"));
  if (umount2("/sys", MNT_DETACH) != 0 || umount2("/dev", MNT_DETACH) != 0 || chdir("/disk") != 0 ||
      mount(".", "/", nullptr, MS_MOVE, nullptr) != 0 || chroot(".") != 0 || chdir("/") != 0) {
    return fail_errno("switch to the root disk");
  }
  return ok();
}

// A template may have a larger disk than what it was built on. The rest of a disk reads as zeros,
// which is why no inode table is ever written out.
Result<void> fill_disk(const std::string& disk) {
  TRY_LET(device, open_file(disk, O_RDONLY));
  TRY_LET(root, open_file("/", O_RDONLY | O_DIRECTORY));
  uint64_t bytes = 0;
  struct stat status{};
  if (ioctl(device.get(), BLKGETSIZE64, &bytes) != 0 || fstat(root.get(), &status) != 0) {
    return fail_errno("measure the disk");
  }
  uint64_t blocks = bytes / status.st_blksize;
  constexpr auto ext4_resize = _IOW('f', 16, uint64_t);
  if (ioctl(root.get(), ext4_resize, &blocks) != 0) return fail_errno("grow the filesystem");
  return ok();
}

Result<void> add_conventional_paths() {
  constexpr std::array<std::pair<const char*, const char*>, 4> links = {{
      {"/dev/fd", "/proc/self/fd"},
      {"/dev/stdin", "/proc/self/fd/0"},
      {"/dev/stdout", "/proc/self/fd/1"},
      {"/dev/stderr", "/proc/self/fd/2"},
  }};
  for (const auto& [link, target] : links) {
    if (symlink(target, link) != 0) return fail_errno("make {}", link);
  }
  if (!exists("/etc")) TRY(make_folder("/etc", 0755));
  if (!exists("/tmp")) TRY(make_folder("/tmp", 01777));
  return make_folder("/run/lock", 01777);
}

Result<void> raise_network() {
  using namespace guest_network;
  // The gateway speaks no IPv6, and without an address programs do not try it.
  std::ignore = write_existing("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
  TRY(set_interface_address("eth0", guest_address, prefix_bits));
  TRY(raise_interface("eth0"));
  TRY(add_default_route(gateway_address));
  const in_addr resolver{htonl(gateway_address)};
  return replace_file("/etc/resolv.conf", fmt::format("nameserver {}\n", inet_ntoa(resolver)), 0644,
                      Durability::survives_process);
}

// A sandbox whose disk is full or oddly laid out must still boot, so that it can be put right.
void do_without(const Result<void>& step) {
  if (!step) log::warn("{}", step.error().message);
}

// It starts as the template's build left it, and nothing that a sandbox writes there outlives a
// boot.
Result<void> mount_run() {
  const auto on_disk = open_file("/run", O_PATH | O_DIRECTORY);
  TRY(attach(run_mount));
  if (on_disk) do_without(seed_run(fmt::format("/proc/self/fd/{}", on_disk->get()), "/run"));
  return ok();
}

}  // namespace

Result<std::string> find_device(const std::string& folder, std::string_view name_prefix,
                                std::string_view attribute, std::string_view value) {
  const Deadline deadline = deadline_in(max_wait_for_device);
  do {
    for (const auto& name : list_folder(folder).value_or(std::vector<std::string>())) {
      if (!name.starts_with(name_prefix)) continue;
      const auto text = read_file(fmt::format("{}/{}/{}", folder, name, attribute));
      if (text && trim(*text) == value && exists("/dev/" + name)) return "/dev/" + name;
    }
    std::this_thread::sleep_for(2ms);
  } while (steady_now() < deadline);
  return fail(Code::not_found, "no {}/{}* has {} = {}", folder, name_prefix, attribute, value);
}

Result<void> boot() {
  umask(022);
  TRY(attach(dev_mount));
  open_console();
  TRY(attach(sys_mount));
  TRY(load_modules());
  TRY_LET(root_disk, find_device("/sys/block", "vd", "ro", "0"));
  TRY_LET(modules_disk, find_device("/sys/block", "vd", "ro", "1"));
  TRY(switch_root(root_disk));
  for (const Mount& what : system_mounts) TRY(attach(what));
  TRY(mount_run());
  do_without(attach({modules_disk.c_str(), "/lib/modules", "ext4", MS_RDONLY | inert}));
  do_without(fill_disk(root_disk));
  do_without(add_conventional_paths());
  do_without(raise_network());
  return raise_interface("lo");
}

}  // namespace airlock::guest
