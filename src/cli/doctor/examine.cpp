#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "cli/doctor/readiness.h"
#include "cli/settings_file.h"
#include "model/access.h"
#include "net/client.h"
#include "supervisor/assets.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {
namespace {

std::string text_of(const std::string& path) {
  return std::string(trim(read_file(path).value_or("")));
}

Task<Result<BackendChoice>> ask_for_backend(Access access) {
  CO_TRY_LET(client, net::Client::for_url(access.url));
  const auto deadline = patient_deadline(5s);
  net::Request request{.target = "/readyz"};
  CO_TRY_LET(ready, co_await client.fetch(request, deadline));
  if (ready.status != 200) co_return fail(Code::unavailable, "/readyz gives {}", ready.status);

  request.target = "/airlock/v1/status";
  request.headers.add("X-API-KEY", access.admin_key);
  CO_TRY_LET(response, co_await client.fetch(request, deadline));
  CO_TRY_LET(status, parse_json_object(response.body));
  Fields fields(status);
  const auto backend = parse_backend(fields.string("vmm").value_or(""));
  if (!backend) co_return fail(Code::protocol, "{} gives {}", request.target, response.status);
  co_return BackendChoice{*backend, fields.string("vmmReason").value_or("")};
}

Result<BackendChoice> examine_server(const Layout& layout) {
  TRY(open_file(layout.server_lock(), O_RDONLY));
  if (!supervisor::running_server(layout)) return fail(Code::not_found, "no server holds the lock");
  const auto access = read_file(layout.access()).and_then(parse_access);
  if (!access && access.error().code == Code::forbidden) return Failure(access.error());
  if (!access) return fail(Code::unavailable, "it does not listen yet");
  return run_loop(ask_for_backend(*access)).map_error([](const Error& error) {
    return Error{Code::unavailable, error.message};
  });
}

// Airlock runs them as root, whose PATH has folders that a user's lacks.
bool is_installed(const std::string& program) {
  const char* path = std::getenv("PATH");
  const auto folders =
      fmt::format("{}:/usr/local/sbin:/usr/sbin:/sbin", path != nullptr ? path : "");
  return std::ranges::any_of(split(folders, ':'), [&](std::string_view folder) {
    return access(fmt::format("{}/{}", folder, program).c_str(), X_OK) == 0;
  });
}

PoolFacts examine_pool(const Layout& layout, const std::string& kernel_release) {
  std::error_code ignored;
  auto nearest = std::filesystem::absolute(layout.root, ignored);
  struct statfs filesystem{};
  while (statfs(nearest.c_str(), &filesystem) != 0 && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  return {
      .exists = exists(layout.pool_image()) || exists(layout.images()),
      .is_image = exists(layout.pool_image()),
      .data_directory_reflinks =
          filesystem.f_type == BTRFS_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC,
      .kernel_has_btrfs = text_of("/proc/filesystems").find("\tbtrfs") != std::string::npos ||
                          exists(fmt::format("/lib/modules/{}/kernel/fs/btrfs", kernel_release)),
      .has_loop_devices = exists("/dev/loop-control"),
      .free_bytes = free_space(nearest).value_or(0),
  };
}

// Half of the list would make a module look missing, so it is both halves or nothing.
std::string list_modules(const std::string& kernel_release) {
  const auto folder = fmt::format("/lib/modules/{}", kernel_release);
  const auto built_in = read_file(folder + "/modules.builtin", 16 * MiB);
  const auto loadable = read_file(folder + "/modules.dep", 16 * MiB);
  return built_in && loadable ? *built_in + *loadable : "";
}

uint64_t bytes_in(std::string_view meminfo, std::string_view key) {
  for (const auto line : split(meminfo, '\n')) {
    if (!line.starts_with(key)) continue;
    return parse_integer<uint64_t>(split(trim(line.substr(key.size())), ' ')[0]).value_or(0) * KiB;
  }
  return 0;
}

}  // namespace

Readiness examine_readiness(const Layout& layout) {
  Readiness facts;
  facts.data_directory = layout.root;
  facts.settings = load_settings(layout.settings());
  facts.server = examine_server(layout);
  facts.vmm = vmm::examine_host(facts.settings.value_or(Settings()));
  facts.kernel_release = text_of("/proc/sys/kernel/osrelease");
  facts.is_prepared = supervisor::assets_are_prepared();
  facts.pool = examine_pool(layout, facts.kernel_release);
  facts.has_tun = exists("/dev/net/tun");
  facts.kernel_modules = list_modules(facts.kernel_release);

  const auto controllers = text_of("/sys/fs/cgroup/cgroup.controllers");
  for (const auto name : split(controllers, ' ')) facts.cgroup_controllers.emplace(name);
  for (const auto& program : needed_programs()) {
    if (!is_installed(program)) facts.missing_programs.insert(program);
  }
  const auto meminfo = text_of("/proc/meminfo");
  facts.total_memory = bytes_in(meminfo, "MemTotal:");
  facts.available_memory = bytes_in(meminfo, "MemAvailable:");
  return facts;
}

}  // namespace airlock::cli
