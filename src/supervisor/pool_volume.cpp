#include "supervisor/pool_volume.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "base/file.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "base/program.h"
#include "supervisor/detached.h"

namespace airlock::supervisor {
namespace {

constexpr uint64_t first_size = 6 * GiB;
constexpr uint64_t least_size = 2 * GiB;  // For the base template alone.
constexpr uint64_t least_growth = 128 * MiB;
constexpr uint64_t left_for_host = 1 * GiB;  // The database lives there.

bool can_reflink(const std::string& folder) {
  const auto probe = folder + "/.probe";
  const auto clone = probe + "-clone";
  const auto clean = [&] { ::unlink(probe.c_str()), ::unlink(clone.c_str()); };
  clean();
  OnExit after(clean);
  return replace_file(probe, "x", 0600, Durability::survives_process) &&
         reflink(probe, clone, 0600);
}

bool is_mounted(const Layout& layout) {
  struct statx status{};
  return statx(AT_FDCWD, layout.pool().c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

Result<void> extend(const Layout& layout, const Fd& image, uint64_t step, uint64_t least,
                    std::optional<uint64_t> max_size) {
  TRY_LET(size, file_size(image.get()));
  TRY_LET(host_free, free_space(layout.root));
  const uint64_t host_room = host_free - std::min(host_free, left_for_host);
  const uint64_t allowed = std::max(max_size.value_or(UINT64_MAX), size) - size;
  if (allowed < least) {
    return fail(Code::no_space, "storage.max_size is {}, and the pool needs {}",
                human_size(*max_size), human_size(size + least));
  }
  if (host_room < least) {
    return fail(Code::no_space, "the disk of {} has {} free, and the pool needs {}", layout.root,
                human_size(host_free), human_size(least + left_for_host));
  }
  const uint64_t growth = std::min({step, allowed, host_room}) / MiB * MiB;
  if (fallocate(image.get(), 0, 0, static_cast<off_t>(size + growth)) != 0 ||
      fsync(image.get()) != 0) {
    return fail_errno("reserve {} for the pool", human_size(growth));
  }
  return {};
}

Result<void> make_image(const Layout& layout, std::optional<uint64_t> max_size) {
  const auto draft = layout.pool_image() + ".new";
  TRY(remove_tree(draft));
  TRY_LET(image, open_file(draft, O_RDWR | O_CREAT | O_EXCL));
  // On btrfs, preallocation would otherwise hold for only the first write of each block.
  int in_place = FS_NOCOW_FL;
  if (can_reflink(layout.pool())) ioctl(image.get(), FS_IOC_SETFLAGS, &in_place);
  OnExit discard([&] { ::unlink(draft.c_str()); });
  TRY(extend(layout, image, first_size, least_size, max_size));
  TRY(run_program({"mkfs.btrfs", "--quiet", "--nodiscard", "--label", "airlock", draft},
                  patient_deadline(60s)));
  TRY(sync_path(draft));
  TRY(rename_path(draft, layout.pool_image()));
  return sync_path(layout.root);
}

Result<Fd> open_loop_device(const Fd& pool) {
  btrfs_ioctl_dev_info_args device{.devid = 1};
  if (ioctl(pool.get(), BTRFS_IOC_DEV_INFO, &device) != 0)
    return fail_errno("find the pool's device");
  return open_file(reinterpret_cast<const char*>(device.path), O_RDWR);
}

// Makes the filesystem as large as its image is now.
Result<void> fill_image(const Layout& layout) {
  TRY_LET(pool, open_file(layout.pool(), O_RDONLY | O_DIRECTORY));
  TRY_LET(device, open_loop_device(pool));
  // Spares the host caching each block twice, where its filesystem allows.
  ioctl(device.get(), LOOP_SET_DIRECT_IO, 1);
  btrfs_ioctl_vol_args resize{.name = "max"};
  if (ioctl(device.get(), LOOP_SET_CAPACITY) != 0 ||
      ioctl(pool.get(), BTRFS_IOC_RESIZE, &resize) != 0) {
    return fail_errno("grow the pool");
  }
  return {};
}

Result<void> wipe_pool(const Layout& layout) {
  if (!exists(layout.pool_image())) return {};
  TRY_LET(pool, open_file(layout.pool(), O_RDONLY | O_DIRECTORY));
  TRY_LET(image, open_file(layout.pool_image(), O_RDWR));
  TRY_LET(size, file_size(image.get()));
  // A block is free only after the commit that follows its last use.
  for (int commit = 0; commit < 2; ++commit) {
    if (syncfs(pool.get()) != 0) return fail_errno("sync the pool");
  }
  fstrim_range everything{.len = UINT64_MAX};
  Result<void> trimmed;
  if (ioctl(pool.get(), FITRIM, &everything) != 0) {
    // To try again would only keep the key.
    if (errno == EOPNOTSUPP || errno == ENOTTY) {
      log::warn("this host cannot trim the pool, so its free space is not wiped");
      return {};
    }
    trimmed = fail_errno("trim the pool");
  }
  if (fallocate(image.get(), 0, 0, static_cast<off_t>(size)) != 0) {
    return fail_errno("reserve the pool's room again");
  }
  return trimmed;
}

[[noreturn]] void wipe_and_exit(const Layout& layout, const Fd& output) {
  dup2(output.get(), STDOUT_FILENO);
  close_range(STDERR_FILENO + 1, UINT_MAX, 0);
  const auto wiped = wipe_pool(layout);
  std::ignore = write_all(STDOUT_FILENO, wiped ? std::string(wiped_mark) : wiped.error().message);
  _exit(0);
}

}  // namespace

Result<void> mount_pool(const Layout& layout, std::optional<uint64_t> max_size) {
  if (is_mounted(layout)) return exists(layout.pool_image()) ? fill_image(layout) : ok();
  TRY(make_folder(layout.pool(), 0755));
  if (!exists(layout.pool_image())) {
    TRY_LET(contents, list_folder(layout.pool()));
    if (max_size && !contents.empty()) {
      return fail(Code::conflict,
                  "storage.max_size needs a new data directory: {} is a plain folder",
                  layout.pool());
    }
    if (!max_size && can_reflink(layout.pool())) return {};
    if (!contents.empty()) {
      return fail(Code::conflict, "{} holds data, but its filesystem cannot reflink",
                  layout.pool());
    }
    TRY(make_image(layout, max_size));
  }
  // mount(8) takes the image's loop device if it has one already: two would corrupt it.
  TRY(run_program({"mount", "-t", "btrfs", "-o", "loop,noatime,nodiscard,nosuid,nodev",
                   layout.pool_image(), layout.pool()},
                  patient_deadline(60s)));
  return fill_image(layout);
}

Result<void> grow_pool(const Layout& layout, std::optional<uint64_t> max_size) {
  if (!exists(layout.pool_image())) return fail(Code::no_space, "the pool has the whole disk");
  TRY_LET(image, open_file(layout.pool_image(), O_RDWR));
  TRY(extend(layout, image, pool_step, least_growth, max_size));
  return fill_image(layout);
}

Result<Fd> begin_wiping_pool(const Layout& layout) {
  return run_detached([&](const Fd& pipe) { wipe_and_exit(layout, pipe); });
}

Result<void> unmount_pool(const Layout& layout) {
  if (!exists(layout.pool_image()) || !is_mounted(layout)) return {};
  // The kernel closes an ended process's files a moment after it says that it has ended.
  const auto deadline = patient_deadline(5s);
  while (umount2(layout.pool().c_str(), UMOUNT_NOFOLLOW) != 0) {
    if (errno != EBUSY || steady_now() > deadline) return fail_errno("unmount {}", layout.pool());
    std::this_thread::sleep_for(50ms);
  }
  return {};
}

}  // namespace airlock::supervisor
