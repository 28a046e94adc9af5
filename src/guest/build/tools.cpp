#include "guest/build/tools.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include <span>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "guest/build/copy.h"
#include "guest/build/provision.h"
#include "guest/build/unpack.h"
#include "guest/caller.h"
#include "guest/system/trust.h"

namespace airlock::guest {
namespace {

Result<void> uncover_run() {
  if (umount2("/run", MNT_DETACH) != 0) return fail_errno("unmount /run");
  return exists("/run/lock") ? ok() : make_folder("/run/lock", 01777);
}

Result<void> provision_disk() {
  TRY_LET(roots, read_all(STDIN_FILENO, 16 * MiB));
  TRY(lend_roots("", roots));
  return provision("", "/lib/modules/airlock/bash");
}

Result<void> apply_layer() {
  // Many images make a link of /lib. The next boot mounts the modules again.
  umount2("/lib/modules", MNT_DETACH);
  TRY_LET(room, free_space("/"));
  return unpack(STDIN_FILENO, "/", Archive::layer, room);
}

// As in a Dockerfile, a number needs no account, and is its own group.
Result<Owner> find_owner(const Accounts& accounts, const std::string& name) {
  const auto parts = split(name, ':');
  const auto uid = parse_integer<uid_t>(parts.front());
  if (!uid) {
    TRY_LET(user, accounts.find(name));
    return Owner{user.uid, user.gid};
  }
  TRY_LET(gid, accounts.find_group(parts.back()));
  return Owner{*uid, gid};
}

Result<void> make_work_folder(const std::string& path, const std::string& owner) {
  TRY_LET(accounts, Accounts::load());
  TRY_LET(user, accounts.find(owner));
  return make_folders(path, {user.uid, user.gid});
}

Result<void> copy(std::span<const std::string, 6> words) {
  const std::string& destination = words[1];
  const std::string& folder = words[3];
  TRY_LET(caller, Caller::find({}, words[2]));
  const bool is_relative = !destination.starts_with('/') && !destination.starts_with('~');
  TRY_LET(path, caller.resolve(is_relative ? join_path(folder, destination) : destination));
  TRY_LET(owner, find_owner(caller.accounts, words[4]));
  return copy_from_archive(STDIN_FILENO, "/.airlock-copy",
                           {.source = words[0],
                            .destination = path,
                            .into_folder = names_a_folder(destination),
                            .owner = owner,
                            .mode = parse_integer<mode_t>(words[5], 8)});
}

}  // namespace

Result<void> run_build_tool(const std::vector<std::string>& arguments) {
  // On a host, any of these would do harm.
  struct stat init{};
  struct stat self{};
  if (stat("/proc/1/exe", &init) != 0 || stat("/proc/self/exe", &self) != 0 ||
      init.st_dev != self.st_dev || init.st_ino != self.st_ino) {
    return fail(Code::invalid_argument, "this runs only as the init of a VM");
  }
  const auto is = [&](std::string_view name, size_t count) {
    return arguments.size() == count + 1 && arguments.front() == name;
  };
  if (is("layer", 0)) return apply_layer();
  if (is("provision", 0)) return provision_disk();
  if (is("uncover-run", 0)) return uncover_run();
  if (is("user", 1)) return add_account("", arguments[1]);
  if (is("folder", 2)) return make_work_folder(arguments[1], arguments[2]);
  if (is("copy", 6)) return copy(std::span(arguments).subspan<1, 6>());
  return fail(Code::invalid_argument, "there is no such tool");
}

}  // namespace airlock::guest
