#pragma once

#include <optional>
#include <string>

#include "model/layout.h"

// Runtimes and root filesystems: assembled from Debian's packages into a cache that all data
// directories share, and installed from there. They are root's, since root runs some of them.
namespace airlock::supervisor {

struct Assets {
  std::string runtime;  // Each is a folder of the cache, made by the recipe of that name.
  std::string base;
};

enum class Freshness { cached, newest };

bool assets_are_prepared();

// Runs the recipes whose results are missing, showing their progress.
Result<Assets> prepare_assets(Freshness freshness);

// QEMU, the kernel, an initramfs with this build's airlock-guest, and Firecracker if a folder with
// `firecracker` and `jailer` is given.
Result<RuntimeId> install_runtime(const Layout& layout, const Assets& assets,
                                  const std::optional<std::string>& firecracker);

// Also removes earlier images: checkpoints and disks hold their own reflinks.
Result<ImageId> install_base_image(const Layout& layout, const Assets& assets);

}  // namespace airlock::supervisor
