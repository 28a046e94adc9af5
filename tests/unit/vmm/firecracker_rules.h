#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"

// What Firecracker 1.17 documents of the part of its API that Airlock uses.
namespace airlock::vmm::rules {

enum class Presence { optional, required };

struct Field {
  std::string type;  // "string", "integer", "boolean", or the name of a shape.
  Presence presence = Presence::optional;
  std::vector<std::string> choices = {};
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

enum class Phase { before_boot, after_boot };

struct Route {
  std::string shape;
  Phase phase;
};

inline constexpr auto required = Presence::required;
inline constexpr auto optional = Presence::optional;

// Deprecated fields are left out, and so are refused.
inline const std::map<std::string, std::map<std::string, Field>> shapes = {
    {"TokenBucket",
     {{"size", {"integer", required}},
      {"refill_time", {"integer", required}},
      {"one_time_burst", {"integer"}}}},
    {"RateLimiter", {{"bandwidth", {"TokenBucket"}}, {"ops", {"TokenBucket"}}}},
    {"MachineConfiguration",
     {{"vcpu_count", {"integer", required, {}, 1, 32}},
      {"mem_size_mib", {"integer", required}},
      {"smt", {"boolean"}},
      {"track_dirty_pages", {"boolean"}},
      {"huge_pages", {"string", optional, {"None", "Transparent", "2M"}}}}},
    {"BootSource",
     {{"kernel_image_path", {"string", required}},
      {"initrd_path", {"string"}},
      {"boot_args", {"string"}}}},
    {"Drive",
     {{"drive_id", {"string", required}},
      {"is_root_device", {"boolean", required}},
      {"is_read_only", {"boolean", required}},
      {"path_on_host", {"string", required}},
      {"cache_type", {"string", optional, {"Unsafe", "Writeback"}}},
      {"io_engine", {"string", optional, {"Sync", "Async"}}},
      {"rate_limiter", {"RateLimiter"}}}},
    {"PartialDrive",
     {{"drive_id", {"string", required}},
      {"path_on_host", {"string"}},
      {"rate_limiter", {"RateLimiter"}}}},
    {"NetworkInterface",
     {{"iface_id", {"string", required}},
      {"host_dev_name", {"string", required}},
      {"guest_mac", {"string"}}}},
    {"Vsock", {{"guest_cid", {"integer", required, {}, 3}}, {"uds_path", {"string", required}}}},
    {"EntropyDevice", {{"rate_limiter", {"RateLimiter"}}}},
    {"Balloon",
     {{"amount_mib", {"integer", required}},
      {"deflate_on_oom", {"boolean", required}},
      {"stats_polling_interval_s", {"integer"}},
      {"free_page_hinting", {"boolean"}},
      {"free_page_reporting", {"boolean"}}}},
    {"InstanceActionInfo", {{"action_type", {"string", required, {"InstanceStart"}}}}},
    {"Vm", {{"state", {"string", required, {"Paused", "Resumed"}}}}},
    {"SnapshotCreateParams",
     {{"mem_file_path", {"string", required}},
      {"snapshot_path", {"string", required}},
      {"snapshot_type", {"string", optional, {"Full", "Diff"}}}}},
    {"MemoryBackend",
     {{"backend_type", {"string", required, {"File", "Uffd"}}},
      {"backend_path", {"string", required}}}},
    {"SnapshotLoadParams",
     {{"snapshot_path", {"string", required}},
      {"mem_backend", {"MemoryBackend", required}},
      {"track_dirty_pages", {"boolean"}},
      {"resume_vm", {"boolean"}},
      {"clock_realtime", {"boolean"}}}},
};

inline const std::map<std::string, Route> routes = {
    {"PUT /machine-config", {"MachineConfiguration", Phase::before_boot}},
    {"PUT /boot-source", {"BootSource", Phase::before_boot}},
    {"PUT /drives/{drive_id}", {"Drive", Phase::before_boot}},
    {"PUT /network-interfaces/eth0", {"NetworkInterface", Phase::before_boot}},
    {"PUT /vsock", {"Vsock", Phase::before_boot}},
    {"PUT /entropy", {"EntropyDevice", Phase::before_boot}},
    {"PUT /balloon", {"Balloon", Phase::before_boot}},
    {"PUT /actions", {"InstanceActionInfo", Phase::before_boot}},
    {"PUT /snapshot/load", {"SnapshotLoadParams", Phase::before_boot}},
    {"PATCH /drives/{drive_id}", {"PartialDrive", Phase::after_boot}},
    {"PATCH /vm", {"Vm", Phase::after_boot}},
    {"PUT /snapshot/create", {"SnapshotCreateParams", Phase::after_boot}},
};

inline bool fits_scalar(const json::value& value, const Field& field) {
  if (field.type == "boolean") return value.is_bool();
  if (field.type == "integer") {
    return value.is_int64() && value.get_int64() >= field.least && value.get_int64() <= field.most;
  }
  return value.is_string() && (field.choices.empty() ||
                               std::ranges::count(field.choices, value.get_string().c_str()) != 0);
}

inline Result<void> check(const json::value& value, const std::string& shape) {
  if (!value.is_object()) return fail(Code::protocol, "a {} is an object", shape);
  const auto& fields = shapes.at(shape);
  for (const auto& [name, field] : fields) {
    if (field.presence == required && !value.get_object().contains(name)) {
      return fail(Code::protocol, "missing field `{}`", name);
    }
  }
  for (const auto& member : value.get_object()) {
    const std::string name(member.key());
    const auto found = fields.find(name);
    if (found == fields.end()) return fail(Code::protocol, "unknown field `{}`", name);
    if (shapes.contains(found->second.type)) {
      TRY(check(member.value(), found->second.type));
    } else if (!fits_scalar(member.value(), found->second)) {
      return fail(Code::protocol, "invalid value for `{}`", name);
    }
  }
  return {};
}

}  // namespace airlock::vmm::rules
