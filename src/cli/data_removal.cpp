#include "cli/data_removal.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/program.h"
#include "model/templates/template.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {
namespace {

bool is_mount_point(const std::string& path) {
  struct statx status{};
  return statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

Result<void> refuse_if_half_restored(const Layout& layout) {
  if (!exists(restore_mark(layout))) return ok();
  return fail(Code::conflict, "a restore to {} has not finished: run `airlock restore` again",
              layout.root);
}

Result<void> remove_on_one_filesystem(const std::string& path) {
  std::vector<std::string> command = {"rm", "-rf", "--one-file-system", "--preserve-root=all",
                                      "--"};
  if (is_mount_point(path)) {
    TRY_LET(names, list_folder(path));
    for (const auto& name : names) {
      if (name != "lost+found") command.push_back(fmt::format("{}/{}", path, name));
    }
  } else {
    command.push_back(path);
  }
  TRY(run_program(command, patient_deadline(1h)));
  return ok();
}

bool is_cached_asset(std::string_view name) {
  constexpr size_t digest_length = 12;
  if (name.ends_with(".draft") || name.ends_with(".old")) name = name.substr(0, name.find('.'));
  const size_t dash = name.find_last_not_of("0123456789abcdef");
  return dash != std::string_view::npos && name[dash] == '-' &&
         name.size() - dash == digest_length + 1 &&
         (name.substr(0, dash) == "runtime" || is_built_in(name.substr(0, dash)));
}

Result<void> remove_data(const Layout& layout) {
  TRY(supervisor::take_down(layout));
  // The pool may be a mount of, or a link to, a disk that has other uses.
  for (const auto& path :
       {layout.state(), layout.images(), layout.checkpoints(), layout.vms(), layout.set_aside(),
        layout.pool_image(), layout.pool_image() + ".new", layout.runtimes(), layout.jails()}) {
    TRY(remove_on_one_filesystem(path));
  }
  ::rmdir(layout.pool().c_str());
  return ok();
}

Result<void> release_data_directory(const Layout& layout) {
  TRY(remove_tree(restore_mark(layout)));
  return remove_tree(layout.server_lock());
}

}  // namespace airlock::cli
