#include "vmm/firecracker_requests.h"

#include "base/units.h"
#include "model/guest_network.h"

namespace airlock::vmm::firecracker {
namespace {

using supervisor::JailView;

constexpr int guest_cid = 3;  // Each vsock device is a network of its own, so guests can share it.
constexpr uint64_t entropy_bytes_per_second = 64 * KiB;

std::string in(const std::string& folder, std::string_view name) {
  return fmt::format("{}/{}", folder, name);
}

// A bucket of size 0 is no limit. One that is left out would keep the limit that it had.
json::object per_second(uint64_t tokens) { return {{"size", tokens}, {"refill_time", 1000}}; }

json::object disk_limiter(DiskRate rate) {
  return {{"bandwidth", per_second(rate.bytes_per_second)},
          {"ops", per_second(rate.operations_per_second)}};
}

// Init finds the root by itself, so neither drive is Firecracker's "root device". The default
// cache type would ignore the guest's fsync.
std::vector<Request> boot_requests(Shape shape, DiskRate rate) {
  const JailView view;
  const json::object entropy_limiter{{"bandwidth", per_second(entropy_bytes_per_second)}};
  return {
      {"PUT",
       "/machine-config",
       {{"vcpu_count", shape.vcpus},
        {"mem_size_mib", shape.memory_mib},
        {"track_dirty_pages", true}}},
      {"PUT",
       "/boot-source",
       {{"kernel_image_path", in(view.guest, "vmlinux")},
        {"initrd_path", in(view.guest, "initramfs")},
        {"boot_args", supervisor::kernel_arguments(Backend::firecracker)}}},
      {"PUT",
       "/drives/root",
       {{"drive_id", "root"},
        {"path_on_host", in(view.own, supervisor::disk_file)},
        {"is_root_device", false},
        {"is_read_only", false},
        {"cache_type", "Writeback"},
        {"rate_limiter", disk_limiter(rate)}}},
      {"PUT",
       "/drives/modules",
       {{"drive_id", "modules"},
        {"path_on_host", in(view.guest, "modules.img")},
        {"is_root_device", false},
        {"is_read_only", true}}},
      {"PUT",
       "/vsock",
       {{"guest_cid", guest_cid}, {"uds_path", "/" + socket_name(supervisor::Door::channel)}}},
      {"PUT",
       "/network-interfaces/eth0",
       {{"iface_id", "eth0"},
        {"host_dev_name", guest_network::tap_name},
        {"guest_mac", guest_network::guest_mac}}},
      {"PUT", "/entropy", {{"rate_limiter", entropy_limiter}}},
      {"PUT",
       "/balloon",
       {{"amount_mib", 0}, {"deflate_on_oom", true}, {"free_page_reporting", true}}},
      {"PUT", "/actions", {{"action_type", "InstanceStart"}}},
  };
}

// The File backend maps the memory privately. A snapshot does not keep track_dirty_pages.
Request load_request() {
  const JailView view;
  const json::object memory{{"backend_type", "File"},
                            {"backend_path", in(view.origin, supervisor::memory_file)}};
  return {"PUT",
          "/snapshot/load",
          {{"snapshot_path", in(view.origin, supervisor::state_file)},
           {"mem_backend", memory},
           {"track_dirty_pages", true},
           {"resume_vm", true}}};
}

}  // namespace

std::vector<Request> start_requests(const supervisor::Machine& machine, DiskRate rate) {
  if (!machine.origin) return boot_requests(machine.shape, rate);
  return {load_request(), limit_disk_request(rate)};
}

Request limit_disk_request(DiskRate rate) {
  return {"PATCH", "/drives/root", {{"drive_id", "root"}, {"rate_limiter", disk_limiter(rate)}}};
}

Request pause_request() { return {"PATCH", "/vm", {{"state", "Paused"}}}; }

Request resume_request() { return {"PATCH", "/vm", {{"state", "Resumed"}}}; }

Request snapshot_request(SnapshotType type) {
  const JailView view;
  return {"PUT",
          "/snapshot/create",
          {{"snapshot_type", type == SnapshotType::diff ? "Diff" : "Full"},
           {"snapshot_path", in(view.own, supervisor::state_file)},
           {"mem_file_path", in(view.own, supervisor::memory_file)}}};
}

}  // namespace airlock::vmm::firecracker
