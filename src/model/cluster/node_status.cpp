#include "model/cluster/node_status.h"

#include "base/text.h"

namespace airlock {

void add_to(NodeStatus& sum, const NodeStatus& node) {
  const bool is_first = sum.memory_capacity_mib == 0;
  if (is_first || node.backend.backend > sum.backend.backend) sum.backend = node.backend;
  sum.cgroup_limits = node.cgroup_limits && (is_first || sum.cgroup_limits);
  sum.memory_capacity_mib += node.memory_capacity_mib;
  sum.memory_admitted_mib += node.memory_admitted_mib;
  sum.sandboxes += node.sandboxes;
  sum.warm_vms += node.warm_vms;
  sum.pool_hits += node.pool_hits;
  sum.pool_misses += node.pool_misses;
}

json::object to_json(const NodeStatus& status) {
  json::array machines;
  for (const auto& machine : status.machines) machines.emplace_back(to_valid_utf8(machine));
  json::object stock;
  for (const auto& [name, count] : status.stock) stock[name] = count;
  json::object object{{"vmm", to_string(status.backend.backend)},
                      {"vmmReason", to_valid_utf8(status.backend.reason)},
                      {"capacity", status.memory_capacity_mib},
                      {"admitted", status.memory_admitted_mib},
                      {"sandboxes", status.sandboxes},
                      {"warm", status.warm_vms},
                      {"hits", status.pool_hits},
                      {"misses", status.pool_misses},
                      {"cgroups", status.cgroup_limits},
                      {"machines", std::move(machines)},
                      {"runtimes", json::array(status.runtimes.begin(), status.runtimes.end())},
                      {"stock", std::move(stock)}};
  if (status.unready) object["unready"] = to_valid_utf8(*status.unready);
  return object;
}

Result<NodeStatus> parse_node_status(const json::object& object) {
  Fields fields(object);
  const auto count = [](Fields& from, std::string_view name) -> uint64_t {
    return from.integer(name, 0).value_or(0);
  };
  NodeStatus status{
      .backend = {parse_backend(fields.string("vmm").value_or("")).value_or(Backend::qemu_emulated),
                  fields.string("vmmReason").value_or("")},
      .unready = fields.string("unready"),
      .memory_capacity_mib = count(fields, "capacity"),
      .memory_admitted_mib = count(fields, "admitted"),
      .sandboxes = count(fields, "sandboxes"),
      .warm_vms = count(fields, "warm"),
      .pool_hits = count(fields, "hits"),
      .pool_misses = count(fields, "misses"),
      .cgroup_limits = fields.boolean("cgroups").value_or(false),
      .machines = fields.strings("machines"),
      .runtimes = fields.strings("runtimes")};
  Fields stock = fields.object("stock");
  for (const auto& name : stock.names()) status.stock[name] = count(stock, name);
  TRY(fields.check());
  return status;
}

}  // namespace airlock
