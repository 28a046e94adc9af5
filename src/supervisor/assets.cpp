#include "supervisor/assets.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "base/log_record.h"
#include "base/program.h"
#include "base/units.h"
#include "model/templates/template.h"
#include "supervisor/detached.h"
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

std::string recipes() { return parent_of(own_folder()) + "/share/airlock/templates"; }

// Leaves out what tools drop in a checkout.
Result<void> add_tree(Sha256& digest, const std::string& path) {
  const auto names = list_folder(path);
  if (!names) return sha256_of_file(path).map([&](const auto& bytes) { digest.add(bytes); });
  for (const auto& name : *names) {
    if (name.starts_with('.') || name == "__pycache__" || name == "node_modules") continue;
    digest.add(name);
    TRY(add_tree(digest, fmt::format("{}/{}", path, name)));
  }
  return ok();
}

// A result is named after its recipe's files, so a changed recipe runs again.
Result<std::string> result_of(const std::string& cache, const std::string& name) {
  Sha256 digest;
  TRY(add_tree(digest, fmt::format("{}/{}", recipes(), name)));
  if (is_built_in(name)) digest.add(read_file(recipes() + "/common.sh").value_or(""));
  return fmt::format("{}/{}-{}", cache, name, to_hex(digest.finish()).substr(0, 12));
}

// Whoever holds it is running a recipe or a copy, which have deadlines.
Result<Fd> lock_folder(const std::string& folder) {
  TRY_LET(lock, open_file(folder + "/.lock", O_RDWR | O_CREAT));
  if (flock(lock.get(), LOCK_EX) != 0) return fail_errno("lock {}", folder);
  return std::move(lock);
}

Result<std::string> prepare(const std::string& cache, const std::string& name,
                            Freshness freshness) {
  const auto recipe = fmt::format("{}/{}/build", recipes(), name);
  TRY_LET(path, result_of(cache, name));
  if (freshness == Freshness::cached && exists(path)) return path;

  const auto lock = lock_folder(cache);
  if (!lock) return Failure(lock.error());
  if (freshness == Freshness::cached && exists(path)) return path;
  log::info("assembling {} from Debian's packages in {}; this is done once", name, cache);
  // A recipe's own lines would not be JSON.
  const Output output = log::format() == log::Format::json ? Output::captured : Output::shown;
  const auto made = make_whole(path, [&](const std::string& folder) {
    return run_program({recipe, folder}, patient_deadline(2h), output).map([](auto&&) {});
  });
  if (!made)
    return wrap(made.error(), "assemble {} (`airlock doctor` lists what that needs)", name);
  return path;
}

Result<std::string> id_of(const std::string& asset) {
  TRY_LET(id, read_file(asset + "/id"));
  return std::string(trim(id));
}

constexpr std::string_view installed_mark = "\ninstalled ";

[[noreturn]] void install_and_exit(const Layout& layout, const std::string& name,
                                   const Fd& output) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  close_range(STDERR_FILENO + 1, UINT_MAX, 0);
  log::set_format(log::Format::text);  // Users are shown it as progress.
  const auto image = install_image(layout, name);
  std::ignore = write_all(STDOUT_FILENO, image ? fmt::format("{}{}", installed_mark, image->str())
                                               : "\n" + image.error().message);
  _exit(0);
}

}  // namespace

bool assets_are_prepared() {
  const auto has = [](const char* name) {
    return exists(result_of(chosen_cache(), name).value_or(""));
  };
  return has("runtime") && has("base");
}

Result<std::string> prepare_asset(const std::string& name, Freshness freshness) {
  std::error_code error;
  const std::string cache = std::filesystem::absolute(chosen_cache(), error);
  if (!error) std::filesystem::create_directories(cache, error);
  if (error) return wrap(error_from_errno(error.value()), "make the cache {}", cache);
  return prepare(cache, name, freshness);
}

Result<RuntimeId> install_runtime(const Layout& layout,
                                  const std::optional<std::string>& firecracker) {
  TRY_LET(asset, prepare_asset("runtime", Freshness::cached));
  TRY_LET(init, read_file(own_folder() + "/airlock-guest", 64 * MiB));
  TRY_LET(contents, id_of(asset));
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
    for (const auto* part : {"/qemu", "/guest", "/versions"}) TRY(copy(asset + part, folder));
    if (firecracker) TRY(make_folder(folder + "/firecracker", 0755));
    for (const auto& program : programs) TRY(copy(*firecracker + program, folder + "/firecracker"));
    TRY_LET(modules, read_file(asset + "/modules.cpio", 64 * MiB));
    return replace_file(folder + "/guest/initramfs", pack_initramfs(modules, init), 0644,
                        Durability::survives_process);
  }));
  return id;
}

Result<ImageId> installed_image(const Layout& layout, const std::string& name) {
  return id_of(layout.image(name)).and_then(&ImageId::parse);
}

Result<ImageId> install_image(const Layout& layout, const std::string& name) {
  TRY_LET(asset, prepare_asset(name, Freshness::cached));
  TRY_LET(id, id_of(asset).and_then(&ImageId::parse));
  const auto lock = lock_folder(layout.images());
  if (!lock) return Failure(lock.error());
  if (installed_image(layout, name) == id) return id;
  TRY_LET(installed, list_folder(layout.images()));
  for (const auto& other : installed) {
    if (other != ".lock" && !is_built_in(other)) TRY(remove_tree(layout.image(other)));
  }
  TRY(make_whole(layout.image(name), [&](const std::string& folder) {
    return copy(asset + "/disk", folder).and_then([&] { return copy(asset + "/id", folder); });
  }));
  return id;
}

Result<Fd> begin_installing_image(const Layout& layout, const std::string& name) {
  if (!is_built_in(name)) return fail(Code::not_found, "there is no such built-in template");
  return run_detached([&](const Fd& pipe) { install_and_exit(layout, name, pipe); });
}

Result<ImageId> parse_installation(std::string_view printed) {
  constexpr size_t quoted_bytes = 1000;
  const size_t last_line = printed.rfind('\n');
  if (last_line != std::string_view::npos &&
      printed.substr(last_line).starts_with(installed_mark)) {
    return ImageId::parse(printed.substr(last_line + installed_mark.size()));
  }
  printed.remove_prefix(printed.size() - std::min(printed.size(), quoted_bytes));
  return fail(Code::internal, "its recipe ended with: {}",
              printable(trim(printed), 2 * quoted_bytes));
}

}  // namespace airlock::supervisor
