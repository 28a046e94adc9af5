// airlock-supervisor DATA_DIR MAX_POOL_BYTES: the one process that keeps root. It serves the node's
// requests one at a time, and ends when the node does. See protocol.h.

#include <fcntl.h>

#include <csignal>
#include <cstdlib>

#include "base/file.h"
#include "base/log.h"
#include "base/log_record.h"
#include "supervisor/assets.h"
#include "supervisor/data_directory.h"
#include "supervisor/gateway_fds.h"
#include "supervisor/gateway_launch.h"
#include "supervisor/jails.h"
#include "supervisor/pool_volume.h"
#include "supervisor/protocol.h"
#include "supervisor/qemu_filter.h"

namespace airlock::supervisor {
namespace {

struct Supervisor {
  Layout layout;
  std::optional<uint64_t> max_pool_size;
  Jails jails;
  Fd gateway_program;

  Result<std::vector<Fd>> perform(const Request& request, Reply& reply) {
    std::vector<Fd> fds;
    const auto vm = VmId::parse(request.vm.view());
    switch (request.operation) {
      case Operation::greet: reply.cgroup_limits = jails.have_cgroups(); return fds;
      case Operation::launch: {
        TRY_LET(machine, parse_machine(request));
        return jails.launch(machine, request.disk_rate);
      }
      case Operation::find: TRY(vm); return jails.find(*vm);
      case Operation::connect: TRY(vm); return jails.connect(*vm, request.door);
      case Operation::open_memory: TRY(vm); return jails.open_memory(*vm);
      case Operation::launch_gateway: TRY(vm); return jails.launch_gateway(*vm, gateway_program);
      case Operation::find_gateway: TRY(vm); return jails.find_gateway(*vm);
      case Operation::connect_gateway: TRY(vm); return jails.connect_gateway(*vm);
      case Operation::remove:
      case Operation::remove_gateway: {
        TRY(vm);
        TRY_LET(removal, request.operation == Operation::remove ? jails.remove(*vm)
                                                                : jails.remove_gateway(*vm));
        if (removal.dying) fds.push_back(std::move(removal.dying));
        reply.text = decltype(reply.text)(removal.ending);
        return fds;
      }
      case Operation::grow_pool: TRY(grow_pool(layout, max_pool_size)); return fds;
      case Operation::wipe_pool: {
        TRY_LET(outcome, begin_wiping_pool(layout));
        fds.push_back(std::move(outcome));
        return fds;
      }
      case Operation::unmount_pool:
        Cgroups::remove_if_empty(layout);
        TRY(unmount_pool(layout));
        return fds;
      case Operation::install_image: {
        TRY_LET(output, begin_installing_image(layout, std::string(request.image.view())));
        fds.push_back(std::move(output));
        return fds;
      }
      case Operation::discard_runtime: {
        TRY_LET(runtime, RuntimeId::parse(request.runtime.view()));
        TRY(discard_folder(layout.runtime(runtime)));
        return fds;
      }
    }
    return fail(Code::invalid_argument, "there is no such operation");
  }

  Result<void> serve_one() {
    Request request;
    TRY(receive_packet(service_socket_fd, std::as_writable_bytes(std::span(&request, 1))));
    Reply reply{.serial = request.serial};
    auto fds = perform(request, reply);
    if (!fds) {
      reply.failure = fds.error().code;
      reply.text = decltype(reply.text)(fds.error().message);
      fds = std::vector<Fd>();
    }
    return send_packet(service_socket_fd, std::as_bytes(std::span(&reply, 1)), *fds);
  }
};

Result<void> run(const Layout& layout, uint64_t max_pool_size) {
  // Ctrl-C is for the service, which still needs us to shut down.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, SIG_IGN);
  // Held first, so that no descriptor of ours takes a number that a jail's are given.
  std::array<Fd, gateway_fd::names - service_socket_fd> reserved;
  for (Fd& number : reserved) number = Fd(fcntl(service_socket_fd, F_DUPFD_CLOEXEC, 0));
  const auto lock = lock_jails(layout);
  if (!lock) return Failure(lock.error());
  TRY(compile_qemu_filter());
  TRY_LET(gateway_program, load_gateway_program());
  Supervisor supervisor{layout, max_pool_size == 0 ? std::nullopt : std::optional(max_pool_size),
                        Jails(layout), std::move(gateway_program)};
  for (;;) {
    auto served = supervisor.serve_one();
    if (!served) return served.error().code == Code::unavailable ? ok() : served;
  }
}

}  // namespace
}  // namespace airlock::supervisor

int main(int argc, char** argv) {
  using namespace airlock;
  const char* log_format = std::getenv(log::format_variable);
  if (log_format != nullptr && log_format == std::string_view("json"))
    log::set_format(log::Format::json);
  const auto max_pool_size = argc == 3 ? parse_integer<uint64_t>(argv[2]) : std::nullopt;
  const auto outcome =
      max_pool_size ? supervisor::run({argv[1]}, *max_pool_size)
                    : fail(Code::invalid_argument, "only `airlock serve` starts this program");
  if (!outcome) log::error("supervisor: {}", outcome.error().message);
  return outcome ? 0 : 1;
}
