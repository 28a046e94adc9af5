#include "cli/uninstall.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <functional>
#include <iostream>

#include "base/file.h"
#include "base/program.h"
#include "cli/client/output.h"
#include "cli/data_removal.h"
#include "cli/serve.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {
namespace {

constexpr auto unit = "airlock.service";
constexpr auto default_cache = "/var/cache/airlock";
constexpr auto firecracker_folder = "/usr/local/lib/airlock/firecracker";
// Beneath the prefix. `cmake --install` writes it, with a path beneath the prefix on each line.
constexpr auto file_list = "/share/airlock/installed-files";

struct Removal {
  std::string what;
  std::function<Result<void>()> remove;
};
using Plan = std::vector<Removal>;

Result<void> run(const std::vector<std::string>& command) {
  return run_program(command, deadline_in(15min)).map([](const auto&) {});
}

bool runs_systemd() { return exists("/run/systemd/system"); }

bool has_package() {
  const auto status = run_program(
      {"dpkg-query", "--show", "--showformat=${db:Status-Status}", "airlock"}, deadline_in(1min));
  return status && *status != "not-installed";
}

// Another data directory's server needs the user, the cache and the programs.
Result<void> check_no_other_server(const Layout& layout) {
  const passwd* user = getpwnam("airlock");
  if (user == nullptr) return ok();
  const auto as_airlock = fmt::format("\nUid:\t{}\t", user->pw_uid);
  const auto ours = supervisor::running_server(layout);
  TRY_LET(names, list_folder("/proc"));
  for (const auto& name : names) {
    const auto pid = parse_integer<pid_t>(name);
    if (!pid || pid == ours) continue;
    const auto status = read_file(fmt::format("/proc/{}/status", name)).value_or("");
    if (status.find(as_airlock) == std::string::npos) continue;
    if (status.find("\nState:\tZ") != std::string::npos) continue;
    std::error_code unknown;
    const std::string folder = std::filesystem::read_symlink("/proc/" + name + "/cwd", unknown);
    return fail(Code::conflict,
                "process {} runs as the user airlock{}, and is not the server of {}: stop it first",
                name, folder.empty() ? "" : ", in " + printable(folder), layout.root);
  }
  return ok();
}

Result<void> remove_service() {
  if (runs_systemd()) TRY(run({"systemctl", "stop", unit}));
  // It fails where there is no systemd, and then nothing was enabled.
  std::ignore = run({"systemctl", "disable", unit});
  if (runs_systemd()) std::ignore = run({"systemctl", "reset-failed", unit});
  return ok();
}

// Not as `airlock stop` does, which would first save every sandbox.
Result<void> end_server(const Layout& layout) {
  const auto pid = supervisor::running_server(layout);
  const auto server = pid ? open_process(*pid) : Fd();
  if (!server || !*server) return ok();
  for (const int signal : {SIGTERM, SIGKILL}) {
    signal_process(*server, signal);
    if (wait_for_exit(*server, deadline_in(1min))) return ok();
  }
  return fail(Code::timeout, "process {} has not ended", *pid);
}

// What somebody else has put there stays.
void remove_if_empty(const std::string& folder) {
  if (::rmdir(folder.c_str()) != 0 && errno == ENOTEMPTY) {
    tell(fmt::format("{} stays, as it holds files that are not Airlock's", folder));
  }
}

Result<void> remove_data_directory(const Layout& layout) {
  TRY(end_server(layout));
  const auto lock = supervisor::lock_as_server(layout);
  if (!lock) return Failure(lock.error());
  TRY(remove_data(layout));
  TRY(remove_tree(layout.settings()));
  TRY(remove_tree(layout.root + "/server.log"));
  TRY(release_data_directory(layout));
  remove_if_empty(layout.root);
  return ok();
}

// The variable may name a folder that has other uses.
Result<void> remove_assets(const std::string& cache) {
  TRY_LET(names, list_folder(cache));
  for (const auto& name : names) {
    if (name == ".lock" || is_cached_asset(name)) {
      TRY(remove_on_one_filesystem(fmt::format("{}/{}", cache, name)));
    }
  }
  remove_if_empty(cache);
  return ok();
}

Result<void> remove_firecracker() {
  TRY(remove_on_one_filesystem(firecracker_folder));
  remove_if_empty(parent_of(firecracker_folder));
  return ok();
}

Result<void> remove_installed_files(const std::string& prefix) {
  TRY_LET(list, read_file(prefix + file_list));
  for (const auto line : split(trim(list), '\n')) {
    const auto path = fmt::format("{}/{}", prefix, line);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) return fail_errno("remove {}", path);
    // The prefix's own folders, such as bin/, are the system's.
    auto folder = parent_of(path);
    while (parent_of(folder).size() > prefix.size() && ::rmdir(folder.c_str()) == 0) {
      folder = parent_of(folder);
    }
  }
  TRY(remove_on_one_filesystem(prefix + "/share/airlock"));
  return runs_systemd() ? run({"systemctl", "daemon-reload"}) : ok();
}

// A person may have the name too. Airlock makes its users without a home.
bool is_own_account(const char* name) {
  const passwd* user = getpwnam(name);
  if (user == nullptr) return getgrnam(name) != nullptr;
  return user->pw_dir == std::string_view("/nonexistent");
}

Result<void> remove_account(const std::string& name) {
  if (getpwnam(name.c_str()) != nullptr) TRY(run({"userdel", name}));
  return getgrnam(name.c_str()) != nullptr ? run({"groupdel", name}) : ok();
}

void plan_folders(Plan& plan, const Layout& layout) {
  if (exists(layout.server_lock())) {
    plan.push_back(
        {fmt::format("{}: every sandbox, checkpoint, template, secret and key", layout.root),
         [layout] { return remove_data_directory(layout); }});
  }
  if (exists(default_cache)) {
    plan.push_back({fmt::format("{}: downloads and caches", default_cache),
                    [] { return remove_on_one_filesystem(default_cache); }});
  }
  const char* chosen = std::getenv("AIRLOCK_CACHE_DIR");
  if (std::error_code absent; chosen != nullptr && exists(chosen) &&
                              !std::filesystem::equivalent(chosen, default_cache, absent)) {
    plan.push_back({fmt::format("the runtimes and built-in templates in {}", chosen),
                    [cache = std::filesystem::absolute(chosen)] { return remove_assets(cache); }});
  }
  if (exists(firecracker_folder)) {
    plan.push_back({fmt::format("{}: Firecracker", firecracker_folder), remove_firecracker});
  }
}

// The programs go last, so that this can be run again after a failure.
Plan make_plan(const Layout& layout) {
  const std::string prefix = parent_of(own_folder());
  const bool is_packaged = has_package();
  const bool has_files = exists(prefix + file_list) && !(is_packaged && prefix == "/usr");
  // systemd looks for units beneath no other prefix.
  const bool has_unit = is_packaged || (has_files && (prefix == "/usr" || prefix == "/usr/local"));

  Plan plan;
  if (has_unit) plan.push_back({fmt::format("the service {}", unit), remove_service});
  plan_folders(plan, layout);
  for (const char* name : {"airlock", "airlock-build"}) {
    if (!is_own_account(name)) continue;
    plan.push_back(
        {fmt::format("the user and group {}", name), [name] { return remove_account(name); }});
  }
  if (is_packaged) {
    plan.push_back({"the package airlock", [] { return run({"dpkg", "--purge", "airlock"}); }});
  }
  if (has_files) {
    plan.push_back({fmt::format("the files that `cmake --install` put in {}", prefix),
                    [prefix] { return remove_installed_files(prefix); }});
  }
  return plan;
}

Result<void> confirm() {
  std::cerr << "This cannot be undone. Type yes to go on: ";
  std::string answer;
  std::getline(std::cin, answer);
  if (to_lower(trim(answer)) == "yes") return ok();
  if (std::cin.eof()) std::cerr << '\n';
  return fail(Code::conflict, "nothing was removed; --yes answers for a script");
}

}  // namespace

Result<void> uninstall(const Layout& named, UninstallOptions options) {
  TRY(require_root("uninstall", "remove Airlock"));
  std::error_code absent;
  const Layout layout{std::filesystem::weakly_canonical(named.root, absent)};
  if (absent) return wrap(error_from_errno(absent.value()), "find {}", named.root);
  TRY(supervisor::check_trusted(layout));
  TRY(check_no_other_server(layout));

  const Plan plan = make_plan(layout);
  std::string text = plan.empty() ? "There is nothing to remove.\n" : "To be removed:\n";
  for (const Removal& each : plan) text += fmt::format("  {}\n", printable(each.what));
  if (!exists(layout.server_lock())) {
    text += fmt::format("No server has run on {}: name its data directory with --data-dir.\n",
                        printable(layout.root));
  }
  TRY(print(text));
  if (plan.empty() || options.dry_run) return ok();
  if (!options.yes) TRY(confirm());

  // The current folder may be in the pool.
  if (chdir("/") != 0) return fail_errno("leave the current folder");
  for (const Removal& each : plan) {
    if (const auto done = each.remove(); !done) return wrap(done.error(), "remove {}", each.what);
  }
  tell("removed. Debian's packages, checkouts and any object_store that the settings named stay");
  return ok();
}

}  // namespace airlock::cli
