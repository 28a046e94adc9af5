#include "guest/build/provision.h"

#include <fcntl.h>

#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "guest/accounts.h"
#include "guest/build/copy.h"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;

// Clients run every command in a login shell, whose /etc/profile would drop an image's PATH.
constexpr std::string_view keep_path = R"sh(# Keeps the PATH that a sandbox's command was given.
if [ -n "${BASH_VERSION-}" ] && [ -n "${E2B_SANDBOX-}" ] && [ -r /proc/$$/environ ]; then
  while IFS= read -r -d '' airlock_variable; do
    case $airlock_variable in PATH=*) PATH=${airlock_variable#PATH=} ;; esac
  done </proc/$$/environ
  unset airlock_variable
fi
)sh";

std::string text_of(const std::string& path) { return read_file(path, 4 * MiB).value_or(""); }

Result<void> put(const std::string& path, std::string_view text, mode_t mode) {
  TRY(make_folders(parent_of(path), {}));
  return replace_file(path, text, mode, Durability::survives_process);
}

Result<void> add_line(const std::string& path, std::string line) {
  const std::string text = text_of(path);
  if (!text.empty() && !text.ends_with('\n')) line.insert(0, "\n");
  TRY(make_folders(parent_of(path), {}));
  TRY_LET(file, open_file(path, O_WRONLY | O_APPEND | O_CREAT, 0644));
  return write_all(file.get(), line + "\n");
}

Result<void> add_entry(const std::string& path, const std::string& name, std::string_view rest) {
  if (("\n" + text_of(path)).find("\n" + name + ":") != std::string::npos) return ok();
  return add_line(path, fmt::format("{}:{}", name, rest));
}

Result<void> make_home(const std::string& root, const std::string& home, Owner owner) {
  if (exists(root + home)) return ok();
  TRY(make_folders(root + home, {}));
  std::error_code there_may_be_none;
  fs::copy(root + "/etc/skel", root + home,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks, there_may_be_none);
  return hand_over(root + home, owner, std::nullopt);
}

Result<void> add_user(const std::string& root, const std::string& name, uid_t uid,
                      const std::string& home) {
  TRY(add_entry(root + "/etc/group", name, fmt::format("x:{}:", uid)));
  TRY_LET(gid, Accounts("", text_of(root + "/etc/group")).find_group(name));
  TRY(add_entry(root + "/etc/passwd", name, fmt::format("x:{}:{}::{}:/bin/bash", uid, gid, home)));
  // Without this, sudo takes the account for locked.
  if (exists(root + "/etc/shadow")) TRY(add_entry(root + "/etc/shadow", name, "*:::::::"));
  return make_home(root, home, {uid, gid});
}

Result<void> add_shells(const std::string& root, const std::string& static_bash) {
  TRY(make_folders(root + "/bin", {}));
  const std::string bash = root + "/bin/bash";
  std::error_code error;
  for (const auto* other : {"/usr/bin/bash", "/usr/local/bin/bash"}) {
    if (!exists(bash) && exists(root + other)) fs::create_symlink(other, bash, error);
  }
  if (!fs::is_symlink(bash, error) && !exists(bash)) {
    TRY_LET(program, read_file(static_bash, 16 * MiB));
    TRY(put(bash, program, 0755));
  }
  // It fails if there is one.
  fs::create_symlink("bash", root + "/bin/sh", error);
  return ok();
}

bool is_account_name(std::string_view name) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  return !name.empty() && name.size() <= 32 && name.front() != '-' && name.front() != '.' &&
         to_lower(name).find_first_not_of(letters) == std::string::npos;
}

// Out of the range that useradd picks from, since Dockerfiles count on 1000 being free.
uid_t id_for_default_user(const Accounts& accounts) {
  uid_t id = 61000;
  while (accounts.find(std::to_string(id)) || accounts.group_name(id) != std::to_string(id)) ++id;
  return id;
}

}  // namespace

Result<void> add_account(const std::string& root, const std::string& name) {
  const Accounts accounts(text_of(root + "/etc/passwd"), text_of(root + "/etc/group"));
  const auto parts = split(name, ':');
  if (parts.size() > 2 || !is_account_name(parts.front())) {
    return fail(Code::invalid_argument, "\"{}\" cannot be the name of a user", printable(name, 64));
  }
  if (parts.size() == 2) TRY(accounts.find_group(parts.back()));
  if (accounts.find(parts.front())) return ok();
  const auto uid = parse_integer<uid_t>(parts.front());
  const std::string login = fmt::format("{}{}", uid ? "user" : "", parts.front());
  const uid_t unused = login == "user" ? id_for_default_user(accounts) : accounts.unused_id();
  return add_user(root, login, uid.value_or(unused), "/home/" + login);
}

Result<void> provision(const std::string& root, const std::string& static_bash) {
  TRY(add_shells(root, static_bash));
  TRY(add_user(root, "root", 0, "/root"));
  TRY(add_account(root, "user"));
  TRY_LET(user, Accounts(text_of(root + "/etc/passwd"), "").find("user"));
  TRY(make_home(root, user.home, {user.uid, user.gid}));
  // It takes effect if the image has sudo, or a step installs it.
  TRY(put(root + "/etc/sudoers.d/user", "user ALL=(ALL:ALL) NOPASSWD: ALL\n", 0440));
  TRY(put(root + "/etc/profile.d/00-airlock-path.sh", keep_path, 0644));
  if (text_of(root + "/etc/hosts").find("localhost") != std::string::npos) return ok();
  return add_line(root + "/etc/hosts", "127.0.0.1 localhost\n::1 localhost");
}

}  // namespace airlock::guest
