#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "model/layout.h"

// Runtimes and root filesystems: assembled from Debian's packages into a cache that all data
// directories share, and installed from there. They are root's, since root runs some of them.
namespace airlock::supervisor {

enum class Freshness { cached, newest };

// Whether those that a server needs in order to start are in the cache.
bool assets_are_prepared();

// Runs the recipe of that name if its result is missing, showing its progress. Gives its folder.
Result<std::string> prepare_asset(const std::string& name, Freshness freshness);

// QEMU, the kernel, an initramfs with this build's airlock-guest, and Firecracker if a folder with
// `firecracker` and `jailer` is given.
Result<RuntimeId> install_runtime(const Layout& layout,
                                  const std::optional<std::string>& firecracker);

// The disk of a built-in template, in place of an earlier one: checkpoints and VMs hold their own
// reflinks.
Result<ImageId> install_image(const Layout& layout, const std::string& name);
Result<ImageId> installed_image(const Layout& layout, const std::string& name);

// Has a process of its own do install_image(), and gives a pipe with what that prints. Closing the
// pipe ends it at its next line.
Result<Fd> begin_installing_image(const Layout& layout, const std::string& name);

// How that went, by the end of what it printed.
Result<ImageId> parse_installation(std::string_view printed);

}  // namespace airlock::supervisor
