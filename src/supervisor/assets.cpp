#include "supervisor/assets.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "base/program.h"
#include "base/units.h"
#include "supervisor/initramfs.h"

namespace airlock::supervisor {
namespace {

using Fill = std::function<Result<void>(const std::string& folder)>;

// A recipe that was killed may have left a mount in there.
Result<std::string> remove_draft(const std::string& path) {
  return run_program({"rm", "-rf", "--one-file-system", path}, patient_deadline(5min));
}

// The folder appears whole and synced, or not at all. Only one may be under way in its parent.
Result<void> make_whole(const std::string& path, const Fill& fill) {
  TRY_LET(siblings, list_folder(parent_of(path)));
  for (const auto& name : siblings) {
    if (name.ends_with(".draft") || name.ends_with(".old")) {
      std::ignore = remove_draft(parent_of(path) + "/" + name);
    }
  }
  // The name is new, since the children of a run that was killed may still be writing.
  const auto draft = fmt::format("{}.{}.draft", path, random_name(6));
  TRY(make_folder(draft, 0755));
  if (auto filled = fill(draft); !filled) {
    std::ignore = remove_draft(draft);
    return filled;
  }
  TRY_LET(folder, open_file(draft, O_RDONLY | O_DIRECTORY));
  if (syncfs(folder.get()) != 0) return fail_errno("sync {}", draft);
  TRY(discard_folder(path));
  TRY(rename_path(draft, path));
  return sync_path(parent_of(path));
}

Result<void> copy(const std::string& from, const std::string& to) {
  TRY(run_program({"cp", "-RH", "--reflink=auto", from, to}, patient_deadline(10min)));
  return {};
}

const char* chosen_cache() {
  const char* chosen = std::getenv("AIRLOCK_CACHE_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/cache/airlock";
}

std::string recipe_of(const std::string& name) {
  return fmt::format("{}/share/airlock/templates/{}/build", parent_of(own_folder()), name);
}

// A result is named after its recipe's text, so a changed recipe runs again.
Result<std::string> result_of(const std::string& cache, const std::string& name) {
  TRY_LET(digest, sha256_of_file(recipe_of(name)));
  return fmt::format("{}/{}-{}", cache, name, to_hex(digest).substr(0, 12));
}

Result<std::string> prepare(const std::string& cache, const std::string& name,
                            Freshness freshness) {
  const auto recipe = recipe_of(name);
  TRY_LET(path, result_of(cache, name));
  if (freshness == Freshness::cached && exists(path)) return path;

  TRY_LET(lock, open_file(cache + "/.lock", O_RDWR | O_CREAT));
  // Whoever holds it is running a recipe, which has a deadline.
  if (flock(lock.get(), LOCK_EX) != 0) return fail_errno("lock {}", cache);
  if (freshness == Freshness::cached && exists(path)) return path;
  log::info("assembling {} from Debian's packages in {}; this is done once", name, cache);
  const auto made = make_whole(path, [&](const std::string& folder) {
    return run_program({recipe, folder}, patient_deadline(2h), Output::shown).map([](auto&&) {});
  });
  if (!made)
    return wrap(made.error(), "assemble {} (`airlock doctor` lists what that needs)", name);
  return path;
}

Result<std::string> id_of(const std::string& asset) {
  TRY_LET(id, read_file(asset + "/id"));
  return std::string(trim(id));
}

}  // namespace

bool assets_are_prepared() {
  const auto has = [](const char* name) {
    return exists(result_of(chosen_cache(), name).value_or(""));
  };
  return has("runtime") && has("base");
}

Result<Assets> prepare_assets(Freshness freshness) {
  std::error_code error;
  const std::string cache = std::filesystem::absolute(chosen_cache(), error);
  if (!error) std::filesystem::create_directories(cache, error);
  if (error) return wrap(error_from_errno(error.value()), "make the cache {}", cache);
  TRY_LET(runtime, prepare(cache, "runtime", freshness));
  TRY_LET(base, prepare(cache, "base", freshness));
  return Assets{runtime, base};
}

Result<RuntimeId> install_runtime(const Layout& layout, const Assets& assets,
                                  const std::optional<std::string>& firecracker) {
  TRY_LET(init, read_file(own_folder() + "/airlock-guest", 64 * MiB));
  TRY_LET(contents, id_of(assets.runtime));
  contents += sha256(init);
  const auto programs = firecracker ? std::vector<std::string>{"/firecracker", "/jailer"}
                                    : std::vector<std::string>{};
  for (const auto& program : programs) {
    TRY_LET(digest, sha256_of_file(*firecracker + program));
    contents += digest;
  }
  TRY_LET(id, RuntimeId::parse(to_hex(sha256(contents)).substr(0, 32)));
  if (exists(layout.runtime(id))) return id;

  TRY(make_whole(layout.runtime(id), [&](const std::string& folder) -> Result<void> {
    for (const auto* part : {"/qemu", "/guest", "/versions"})
      TRY(copy(assets.runtime + part, folder));
    if (firecracker) TRY(make_folder(folder + "/firecracker", 0755));
    for (const auto& program : programs) TRY(copy(*firecracker + program, folder + "/firecracker"));
    TRY_LET(modules, read_file(assets.runtime + "/modules.cpio", 64 * MiB));
    return replace_file(folder + "/guest/initramfs", pack_initramfs(modules, init), 0644,
                        Durability::survives_process);
  }));
  return id;
}

Result<ImageId> install_base_image(const Layout& layout, const Assets& assets) {
  TRY_LET(id, id_of(assets.base).and_then(&ImageId::parse));
  TRY_LET(installed, list_folder(layout.images()));
  for (const auto& name : installed) {
    if (name != id.str()) TRY(discard_folder(layout.images() + "/" + name));
  }
  if (!exists(layout.image(id))) {
    TRY(make_whole(layout.image(id),
                   [&](const std::string& folder) { return copy(assets.base + "/disk", folder); }));
  }
  return id;
}

}  // namespace airlock::supervisor
