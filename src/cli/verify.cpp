#include "cli/verify.h"

#include <filesystem>

#include "base/file.h"
#include "base/program.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {

Result<void> verify(const Layout& layout, const ServeOptions& options, bool json) {
  TRY(require_root("verify", "make networks and VMs"));
  TRY(supervisor::check_trusted(layout));
  TRY(gather_settings(layout, options));
  // Whatever has to be downloaded is downloaded now: the suite's network has no way out.
  TRY(prepare(false));

  // -E and -s: as root, take no code from the caller's variables or home.
  std::vector<std::string> command = {
      "/usr/bin/python3", "-B", "-E", "-s", "-m", "verify", "--airlock", own_folder() + "/airlock"};
  for (const auto& path : settings_files(layout, options)) {
    command.push_back("--config=" + std::filesystem::absolute(path).string());
  }
  if (options.vmm) command.push_back("--vmm=" + *options.vmm);
  if (json) command.emplace_back("--json");
  const auto shared = parent_of(own_folder()) + "/share/airlock";
  if (chdir(shared.c_str()) != 0) return fail_errno("enter {}", shared);
  execv(command[0].c_str(), as_argv(command).data());
  return fail_errno("run {}, which `airlock verify` needs", command[0]);
}

}  // namespace airlock::cli
