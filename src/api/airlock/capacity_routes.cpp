// Nodes, and each project's share of them.
#include "api/airlock/routes.h"

namespace airlock::api {
namespace {

constexpr int64_t largest_limit = 1'000'000'000'000;

json::object to_json(const control::NodeView& node) {
  const auto& [record, status, state, waiting_uploads] = node;
  return {{"id", record.id.str()},
          {"name", record.name},
          {"state", state},
          {"address", record.address},
          {"vmm", status.machines.empty() ? "" : to_string(status.backend.backend)},
          {"sandboxes", status.sandboxes},
          {"warmVms", status.warm_vms},
          {"memoryCapacityMB", status.memory_capacity_mib},
          {"memoryAdmittedMB", status.memory_admitted_mib},
          {"waitingUploads", waiting_uploads},
          {"seenAt", to_rfc3339(record.seen_at)}};
}

json::value limit_json(std::optional<int64_t> limit) {
  return limit ? json::value(*limit) : json::value();
}

}  // namespace

Task<Result<void>> get_quota(ControlCall& call) {
  CO_TRY_LET(report, co_await call.services.accounts.quota_of(call.captures[0]));
  const auto& [quota, used, stored_mib] = report;
  json::object reply{{"sandboxes", limit_json(quota.sandboxes)},
                     {"vcpus", limit_json(quota.vcpus)},
                     {"memoryMB", limit_json(quota.memory_mib)},
                     {"storageMB", limit_json(quota.storage_mib)},
                     {"createsPerSecond", limit_json(quota.creates_per_second)},
                     {"used", json::object{{"sandboxes", used.sandboxes},
                                           {"vcpus", used.vcpus},
                                           {"memoryMB", used.memory_mib},
                                           {"storageMB", stored_mib}}}};
  co_return co_await call.client.respond_json(200, std::move(reply));
}

Task<Result<void>> set_quota(ControlCall& call) {
  const std::vector<std::string_view> known = {"sandboxes", "vcpus", "memoryMB", "storageMB",
                                               "createsPerSecond"};
  CO_TRY_LET(body, co_await call.read_body(known));
  Fields fields(body);
  const auto limit = [&](std::string_view name) { return fields.integer(name, 0, largest_limit); };
  const Quota quota{limit("sandboxes"), limit("vcpus"), limit("memoryMB"), limit("storageMB"),
                    limit("createsPerSecond")};
  CO_TRY(fields.check());
  CO_TRY(co_await call.services.accounts.set_quota(call.captures[0], quota));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> list_nodes(ControlCall& call) {
  CO_TRY_LET(nodes, co_await call.services.nodes.list());
  json::array list;
  for (const auto& node : nodes) list.push_back(to_json(node));
  co_return co_await call.client.respond_json(200, std::move(list));
}

Task<Result<void>> remove_node(ControlCall& call) {
  CO_TRY(co_await call.services.nodes.remove(call.captures[0]));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> drain_node(ControlCall& call) {
  CO_TRY(co_await call.services.nodes.set_draining(call.captures[0], true));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> lift_drain(ControlCall& call) {
  CO_TRY(co_await call.services.nodes.set_draining(call.captures[0], false));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
