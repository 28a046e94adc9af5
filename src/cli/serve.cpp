#include "cli/serve.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "base/file.h"
#include "base/units.h"
#include "cli/service.h"
#include "cli/settings_file.h"
#include "cli/tls_identity.h"
#include "node/egress/gateways.h"
#include "storage/objects/open.h"
#include "supervisor/assets.h"
#include "supervisor/data_directory.h"
#include "vault/kms/services.h"
#include "vmm/choice.h"

// What `airlock serve` does while it is still root. The rest is in service.cpp.
namespace airlock::cli {
namespace {

Result<void> require_root(std::string_view command, std::string_view to) {
  if (geteuid() == 0) return {};
  return fail(Code::forbidden, "`airlock {}` needs root to {}: run it with sudo", command, to);
}

uint64_t memory_capacity_mib(const Settings& settings) {
  struct sysinfo host{};
  sysinfo(&host);
  const uint64_t memory_mib = settings.node_memory.value_or(host.totalram * host.mem_unit) / MiB;
  return static_cast<uint64_t>(static_cast<double>(memory_mib) * settings.memory_overcommit);
}

// Each sandbox and each client costs descriptors.
void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

std::vector<std::string> settings_files(const Layout& layout, const ServeOptions& options) {
  if (options.config.empty() && exists(layout.settings())) return {layout.settings()};
  return options.config;
}

Result<Settings> gather_settings(const Layout& layout, const ServeOptions& options) {
  if (options.role != "all") {
    return fail(Code::unsupported, "--role {} is not built yet: only `all` is",
                printable(options.role));
  }
  Settings settings;
  for (const auto& path : settings_files(layout, options)) {
    TRY_LET(merged, load_settings(path, std::move(settings)));
    settings = std::move(merged);
  }
  if (options.listen) settings.listen = *options.listen;
  if (options.vmm == "auto") {
    settings.vmm = VmmPreference::automatic;
  } else if (options.vmm == "firecracker") {
    settings.vmm = VmmPreference::firecracker;
  } else if (options.vmm == "qemu") {
    settings.vmm = VmmPreference::qemu;
  } else if (options.vmm) {
    return fail(Code::invalid_argument, "--vmm must be auto, firecracker or qemu");
  }
  return settings;
}

Result<void> serve(const Layout& named, const ServeOptions& options) {
  TRY(require_root("serve", "jail VMs, and gives it up once started"));
  umask(022);
  TRY(supervisor::check_trusted(named));
  TRY_LET(settings, gather_settings(named, options));
  TRY_LET(gateway_settings, node::load_gateway_settings(settings));
  TRY_LET(roots, net::TlsTrust::from_pem(gateway_settings.roots));
  TRY_LET(key_services, vault::open_key_services(settings.kms));
  TRY_LET(given_identity, load_given_identity(settings));
  set_timeout_scale(settings.timeout_scale);
  allow_all_descriptors();
  const auto facts = vmm::examine_host(settings);
  TRY_LET(backends, vmm::rank_backends(facts, settings));

  TRY_LET(account, supervisor::find_or_add_account());
  TRY_LET(layout, supervisor::claim_data_directory(named.root, account));
  const auto lock = supervisor::lock_as_server(layout);
  if (!lock) return Failure(lock.error());
  TRY_LET(objects, storage::open_object_store(settings, layout));
  TRY_LET(listener, net::listen_on(settings.listen));

  TRY(supervisor::set_up(layout, account, settings.storage_max_size));
  const bool with_firecracker = backends.front().backend == Backend::firecracker;
  TRY_LET(runtime,
          supervisor::install_runtime(
              layout, with_firecracker ? std::optional(facts.firecracker->folder) : std::nullopt));
  TRY_LET(image, supervisor::install_image(layout, std::string(base_template)));
  TRY_LET(started, supervisor::start_supervisor(layout, settings.storage_max_size));
  TRY(supervisor::become(account, layout));
  TRY_LET(gateways, node::Gateways::open(layout, std::move(gateway_settings)));
  const auto domain = settings.domain.empty()
                          ? fmt::format("airlock.localhost:{}", listener.address.port)
                          : settings.domain;
  TRY_LET(identity, given_identity ? *given_identity : make_own_identity(layout, domain));

  return run_service(
      {.node = {.host = {.layout = layout, .disk_rate = settings.disk_rate, .gateways = gateways},
                .backends = backends,
                .runtime = runtime,
                .base_image = image,
                .memory_capacity_mib = memory_capacity_mib(settings),
                .pool = settings.pool,
                .lifecycle = settings.lifecycle,
                .objects = objects},
       .supervisor = std::move(started),
       .listener = std::move(listener),
       .domain = domain,
       .identity = identity,
       .control = {.egress_groups = settings.egress.groups,
                   .lifecycle = settings.lifecycle,
                   .key_file = layout.key_file(),
                   .key_services = key_services,
                   .key_lifetime = settings.kms.cache,
                   .uploads_folder = layout.uploads(),
                   .registry = {settings.registry_mirrors, settings.egress.allow_private, roots}}});
}

Result<void> prepare(bool refresh, const std::vector<std::string>& templates) {
  std::vector<std::string> names = {"runtime", std::string(base_template)};
  for (const auto& name : templates) {
    if (!is_built_in(name)) {
      std::vector<std::string> known;
      for (const auto& each : built_in_templates(Backend::qemu_emulated))
        known.push_back(each.name);
      return fail(Code::not_found, "there is no built-in template \"{}\"; there is: {}",
                  printable(name, 64), join(known, ", "));
    }
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  TRY(require_root("prepare", "install Debian's packages into a root filesystem"));
  umask(022);
  using supervisor::Freshness;
  for (const auto& name : names) {
    TRY(supervisor::prepare_asset(name, refresh ? Freshness::newest : Freshness::cached));
  }
  return {};
}

}  // namespace airlock::cli
