#include "cli/client/workspace/local.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/digest.h"
#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/client/workspace/guards.h"

namespace airlock::cli {
namespace {

constexpr size_t max_rules_bytes = 1 * MiB;

// It does not wait, even if the name has just become a FIFO's.
Result<Fd> open_in(const LocalFolder& folder, const std::string& name) {
  Fd file(openat(folder.fd(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file) return fail_errno("read {}", folder.path_of(name));
  return file;
}

std::optional<std::string> target_in(const LocalFolder& folder, const std::string& name) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlinkat(folder.fd(), name.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return std::string(target.data(), size);
}

bool is_file_in(const LocalFolder& folder, const std::string& name) {
  struct stat status{};
  return fstatat(folder.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISREG(status.st_mode);
}

// Under sudo HOME is root's, but the rules that count are those of whoever typed the command.
std::string users_home() {
  const char* typist = geteuid() == 0 ? std::getenv("SUDO_UID") : nullptr;
  const auto uid = parse_integer<uid_t>(typist != nullptr ? typist : "");
  if (const passwd* user = uid ? getpwuid(*uid) : nullptr) return user->pw_dir;
  const char* home = std::getenv("HOME");
  return home != nullptr ? home : "";
}

// Git is asked, as its settings can be in many files. Reading one runs nothing.
std::string users_rules_file(const std::string& top) {
  const std::string home = users_home();
  const auto named = run_program(
      {"env", "HOME=" + home, "git", "-C", top, "config", "--path", "core.excludesFile"},
      deadline_in(30s));
  if (named && !trim(*named).empty()) {
    return (named->starts_with('/') ? "" : top + "/") + std::string(trim(*named));
  }
  const char* settings = std::getenv("XDG_CONFIG_HOME");
  if (settings != nullptr && *settings != '\0') return settings + std::string("/git/ignore");
  return home + "/.config/git/ignore";
}

}  // namespace

std::string beneath_or_top(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : folder + '/' + name;
}

std::string name_in(const std::string& path) { return path.substr(path.rfind('/') + 1); }

Result<std::optional<Version>> version_in(const LocalFolder& folder, const std::string& name) {
  using Kind = Version::Kind;
  struct stat status{};
  if (fstatat(folder.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno == ENOENT) return std::nullopt;
    return fail_errno("read {}", folder.path_of(name));
  }
  if (S_ISLNK(status.st_mode)) return Version{Kind::link, 0, target_in(folder, name).value_or("")};
  if (!S_ISREG(status.st_mode)) return Version{Kind::other};

  TRY_LET(file, open_in(folder, name));
  Version version{(status.st_mode & S_IXUSR) != 0 ? Kind::program : Kind::file};
  Sha256 digest;
  std::array<char, 64 * KiB> piece;
  while (const ssize_t count = read(file.get(), piece.data(), piece.size())) {
    if (count < 0) return fail_errno("read {}", folder.path_of(name));
    digest.add({piece.data(), static_cast<size_t>(count)});
    version.size += count;
  }
  version.digest = to_hex(digest.finish());
  return version;
}

Result<std::string> read_in(const LocalFolder& folder, const std::string& name, size_t limit) {
  TRY_LET(file, open_in(folder, name));
  auto bytes = read_all(file.get(), limit);
  if (!bytes) return wrap(bytes.error(), "read {}", folder.path_of(name));
  return bytes;
}

bool is_git_data(const LocalFolder& folder) {
  const std::string head = "HEAD";
  if (!is_file_in(folder, head)) return is_git_head(head, target_in(folder, head).value_or(""));
  const auto file = open_in(folder, head);
  std::array<char, 64> start{};
  const ssize_t count = file ? read(file->get(), start.data(), start.size()) : -1;
  return count > 0 && is_git_head(head, {start.data(), static_cast<size_t>(count)});
}

Result<std::optional<LocalFolder>> folder_holding(const LocalFolder& top, const std::string& path,
                                                  Missing missing) {
  const auto names = split(path, '/');
  TRY_LET(folder, top.again());
  for (size_t i = 0;; ++i) {
    if (names_git(names[i]) || is_git_data(folder)) {
      return fail(Code::forbidden, "it is Git's own data");
    }
    if (i + 1 == names.size()) return std::move(folder);
    const std::string name(names[i]);
    TRY_LET(inner, folder.find(name));
    if (!inner && missing == Missing::left) return std::nullopt;
    if (!inner) {
      TRY_LET(made, folder.enter(name, 0777));
      give_to_owner(folder, name);
      inner = std::move(made);
    }
    folder = std::move(*inner);
  }
}

void give_to_owner(const LocalFolder& folder, const std::string& name) {
  struct stat status{};
  if (geteuid() != 0 || fstat(folder.fd(), &status) != 0) return;
  // Some filesystems have no owners.
  std::ignore =
      fchownat(folder.fd(), name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW);
}

Result<GitIgnore> rules_around(const std::string& top) {
  GitIgnore users;
  users.add(read_file(users_rules_file(top), max_rules_bytes).value_or(""));
  std::string root = top;
  while (!root.empty() && !exists(root + "/.git")) root.erase(root.rfind('/'));
  if (root.empty()) return users;

  GitIgnore rules = users;
  rules.add(read_file(root + "/.git/info/exclude", max_rules_bytes).value_or(""));
  while (root.size() < top.size()) {
    const size_t end = std::min(top.find('/', root.size() + 1), top.size());
    const std::string name = top.substr(root.size() + 1, end - root.size() - 1);
    TRY_LET(folder, LocalFolder::open(root));
    TRY(add_rules_of(folder, rules));
    // A repository that ignores the whole workspace has nothing to say of it.
    if (rules.ignores(name, true)) return users;
    rules = rules.inside(name);
    root = top.substr(0, end);
  }
  return rules;
}

Result<void> add_rules_of(const LocalFolder& folder, GitIgnore& rules) {
  if (!is_file_in(folder, ".gitignore")) return ok();
  TRY_LET(bytes, read_in(folder, ".gitignore", max_rules_bytes));
  rules.add(bytes);
  return ok();
}

}  // namespace airlock::cli
