#include "cli/serve.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/file.h"
#include "base/log.h"
#include "base/log_record.h"
#include "base/units.h"
#include "cli/data_removal.h"
#include "cli/service/cluster_settings.h"
#include "cli/service/roles.h"
#include "cli/settings_file.h"
#include "cli/tls_identity.h"
#include "node/egress/gateways.h"
#include "storage/objects/open.h"
#include "supervisor/assets.h"
#include "supervisor/data_directory.h"
#include "vault/kms/services.h"
#include "vmm/choice.h"

// What `airlock serve` does while it is still root. The rest is in service/.
namespace airlock::cli {
namespace {

uint64_t memory_capacity_mib(const Settings& settings) {
  struct sysinfo host{};
  sysinfo(&host);
  return memory_capacity(settings, host.totalram * host.mem_unit) / MiB;
}

// Each sandbox and each client costs descriptors.
void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Once root is given up. A folder can be mended while the server runs, so this stops nothing.
void warn_of_store_folder(const Settings& settings, bool is_shared) {
  const auto location = storage::parse_store_location(settings.object_store);
  const auto* folder = location ? std::get_if<storage::FolderLocation>(&*location) : nullptr;
  if (folder == nullptr) return;
  if (is_shared) {
    log::warn(
        "object_store is a folder, so every replica and node must have the same filesystem mounted "
        "at {}",
        folder->path);
  }
  std::string nearest = folder->path;
  while (!exists(nearest) && nearest != "/") nearest = parent_of(nearest);
  if (access(nearest.c_str(), W_OK | X_OK) != 0) {
    log::warn("nothing can be uploaded to object_store until the server's user can write to {}",
              folder->path);
  }
}

// The data directory and the port, which are this process's for as long as this lives.
struct Seat {
  supervisor::Account account;
  Layout layout;
  Fd lock;
  std::shared_ptr<storage::ObjectStore> objects;
  net::Listener listener;
};

Result<Seat> take_seat(const Layout& named, const Settings& settings) {
  TRY_LET(account, geteuid() == 0 ? supervisor::find_or_add_account()
                                  : supervisor::Account{geteuid(), getegid()});
  TRY_LET(layout, supervisor::claim_data_directory(named.root, account));
  TRY_LET(lock, supervisor::lock_as_server(layout));
  TRY(refuse_if_half_restored(layout));
  TRY_LET(objects, storage::open_object_store(settings, layout));
  TRY_LET(listener, net::listen_on(settings.listen));
  return Seat{account, layout, std::move(lock), objects, std::move(listener)};
}

Result<control::Options> control_options(const Settings& settings,
                                         const node::GatewaySettings& gateways) {
  TRY_LET(roots, net::TlsTrust::from_pem(gateways.roots));
  TRY_LET(key_services, vault::open_key_services(settings.kms));
  return control::Options{
      .egress_groups = settings.egress.groups,
      .lifecycle = settings.lifecycle,
      .key_file = settings.kms.key_file,
      .key_services = key_services,
      .key_lifetime = settings.kms.cache,
      .registry = {settings.registry_mirrors, settings.egress.allow_private, roots}};
}

// Ends with root given up.
Result<MachineParts> set_up_machine(const Seat& seat, const Settings& settings,
                                    const vmm::HostFacts& facts,
                                    std::vector<BackendChoice> backends,
                                    node::GatewaySettings gateways) {
  const Layout& layout = seat.layout;
  TRY(supervisor::set_up(layout, seat.account, settings.storage_max_size));
  const bool with_firecracker = backends.front().backend == Backend::firecracker;
  TRY_LET(runtime,
          supervisor::install_runtime(
              layout, with_firecracker ? std::optional(facts.firecracker->folder) : std::nullopt));
  TRY_LET(image, supervisor::install_image(layout, std::string(base_template)));
  TRY_LET(started, supervisor::start_supervisor(layout, settings.storage_max_size));
  TRY(supervisor::become(seat.account, layout));
  return MachineParts{{.host = {.layout = layout, .disk_rate = settings.disk_rate},
                       .backends = std::move(backends),
                       .runtime = runtime,
                       .base_image = image,
                       .memory_capacity_mib = memory_capacity_mib(settings),
                       .pool = settings.pool,
                       .lifecycle = settings.lifecycle,
                       .objects = seat.objects},
                      std::move(gateways),
                      std::move(started)};
}

Result<Front> api_front(Seat& seat, const Settings& settings,
                        std::optional<net::TlsIdentity> given) {
  const auto domain = settings.domain.empty()
                          ? fmt::format("airlock.localhost:{}", seat.listener.address.port)
                          : settings.domain;
  TRY_LET(identity, given ? *given : make_own_identity(seat.layout, domain));
  return Front{seat.layout, std::move(seat.listener), domain, identity};
}

Result<void> serve_single(const Layout& named, const Settings& settings) {
  TRY_LET(gateways, node::load_gateway_settings(settings));
  TRY_LET(options, control_options(settings, gateways));
  TRY_LET(identity, load_given_identity(settings));
  const auto facts = vmm::examine_host(settings);
  TRY_LET(backends, vmm::rank_backends(facts, settings));
  TRY_LET(seat, take_seat(named, settings));
  const Layout& layout = seat.layout;
  // A fresh database would know none of what is in the pool.
  if (settings.database.empty() && exists(layout.node_id())) {
    return fail(Code::conflict,
                "the data of {} is in PostgreSQL: give the setting `database`, or --role node",
                layout.root);
  }
  TRY_LET(machine, set_up_machine(seat, settings, facts, backends, std::move(gateways)));
  warn_of_store_folder(settings, /*is_shared=*/false);
  TRY_LET(front, api_front(seat, settings, identity));
  if (options.key_file.empty()) options.key_file = layout.key_file();
  options.uploads_folder = layout.uploads();
  return run_single(std::move(front), std::move(machine),
                    settings.database.empty() ? layout.database() : settings.database,
                    std::move(options));
}

Result<void> serve_node(const Layout& named, const Settings& settings) {
  TRY_LET(gateways, node::load_gateway_settings(settings));
  TRY_LET(token, read_cluster_token(settings));
  const auto facts = vmm::examine_host(settings);
  TRY_LET(backends, vmm::rank_backends(facts, settings));
  TRY_LET(seat, take_seat(named, settings));
  TRY_LET(listener, net::listen_on(settings.cluster.listen));
  TRY_LET(machine, set_up_machine(seat, settings, facts, backends, std::move(gateways)));
  warn_of_store_folder(settings, /*is_shared=*/true);
  TRY_LET(member, member_config(seat.layout, settings, token, std::move(listener)));
  return run_node({seat.layout, std::move(seat.listener)}, std::move(machine), std::move(member));
}

Result<void> serve_control(const Layout& named, const Settings& settings) {
  TRY_LET(gateways, node::load_gateway_settings(settings));
  TRY_LET(options, control_options(settings, gateways));
  TRY_LET(identity, load_given_identity(settings));
  TRY_LET(token, read_cluster_token(settings));
  TRY_LET(seat, take_seat(named, settings));
  TRY_LET(listener, net::listen_on(settings.cluster.listen));
  TRY(supervisor::set_up_state(seat.layout, seat.account));
  if (geteuid() == 0) TRY(supervisor::become(seat.account, seat.layout));
  warn_of_store_folder(settings, /*is_shared=*/true);
  if (const auto key = read_file(options.key_file); !key) {
    return wrap(key.error(),
                "kms.key_file must be a file that this replica's user can read, such as `openssl "
                "rand -hex 32` makes");
  }
  TRY_LET(front, api_front(seat, settings, identity));

  const auto lease = settings.cluster.lease;
  options.replica = {.objects = seat.objects, .secret = token};
  options.node_tick = std::clamp<Duration>(lease / 10, options.tick, 2s);
  return run_control(std::move(front), {settings.database, token, lease, std::move(listener.socket),
                                        std::move(options)});
}

Result<void> serve_in_role(const Layout& named, const ServeOptions& options) {
  if (options.role != "control")
    TRY(require_root("serve", "jail VMs, and gives it up once started"));
  umask(022);
  TRY(supervisor::check_trusted(named));
  TRY_LET(settings, gather_settings(named, options));
  set_timeout_scale(settings.timeout_scale);
  allow_all_descriptors();
  if (options.role == "control") return serve_control(named, settings);
  return options.role == "node" ? serve_node(named, settings) : serve_single(named, settings);
}

Result<void> choose_log_format(const ServeOptions& options) {
  const char* inherited = std::getenv(log::format_variable);
  const std::string name =
      to_lower(options.log_format.value_or(inherited == nullptr ? "" : inherited));
  if (!name.empty() && name != "text" && name != "json") {
    return fail(Code::invalid_argument, "{} must be text or json",
                options.log_format ? "--log-format" : log::format_variable);
  }
  log::set_format(name == "json" ? log::Format::json : log::Format::text);
  setenv(log::format_variable, name.c_str(), 1);
  return ok();
}

}  // namespace

Result<void> require_root(std::string_view command, std::string_view to) {
  if (geteuid() == 0) return {};
  return fail(Code::forbidden, "`airlock {}` needs root to {}: run it with sudo", command, to);
}

std::vector<std::string> settings_files(const Layout& layout, const ServeOptions& options) {
  if (options.config.empty() && exists(layout.settings())) return {layout.settings()};
  return options.config;
}

Result<Settings> gather_settings(const Layout& layout, const ServeOptions& options) {
  Settings settings;
  for (const auto& path : settings_files(layout, options)) {
    TRY_LET(merged, load_settings(path, std::move(settings)));
    settings = std::move(merged);
  }
  TRY(read_cluster_variables(settings));
  TRY(check_role(options.role, settings));
  if (options.listen) settings.listen = *options.listen;
  const auto vmm = options.vmm ? parse_vmm_preference(*options.vmm) : settings.vmm;
  if (!vmm) return fail(Code::invalid_argument, "--vmm must be auto, firecracker or qemu");
  settings.vmm = *vmm;
  return settings;
}

Result<int> serve(const Layout& named, const ServeOptions& options) {
  TRY(choose_log_format(options));
  const auto served = serve_in_role(named, options);
  if (served) return 0;
  if (log::format() == log::Format::text) return Failure(served.error());
  log::error("{}", served.error().message);
  return 1;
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
