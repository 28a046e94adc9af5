#include "cli/client/cluster.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/client/calls.h"
#include "cli/client/listing.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr const char* nodes_route = "/airlock/v1/nodes";
constexpr Duration pause_between_looks = 500ms;
// A replica or the database may be restarted while a drain goes on.
constexpr Duration longest_silence = 1min;

Result<std::string> route_of(std::string_view folder, const std::string& name,
                             std::string_view rest) {
  if (name.empty()) return fail(Code::invalid_argument, "the name is empty");
  return fmt::format("{}/{}{}", folder, net::percent_encode(name), rest);
}

std::string memory_of(const json::value& node, std::string_view field) {
  return mebibytes_of(node, field) + " of " + mebibytes_of(node, "memoryCapacityMB");
}

// A machine that came back with an empty disk has the name of the node that was lost.
Result<json::value> find_node(const json::array& nodes, const std::string& name) {
  const json::value* found = nullptr;
  for (const json::value& node : nodes) {
    if (text_of(node, "id") == name) return node;
    if (text_of(node, "name") != name) continue;
    if (found == nullptr || text_of(node, "state") != "lost") found = &node;
  }
  if (found != nullptr) return *found;
  return fail(Code::not_found, "node {} has been removed", printable(name));
}

Task<Result<int>> until_drained(Remote& server, const std::string& name) {
  const Deadline give_up = deadline_in(long_call_time);
  std::string told;
  for (Deadline heard = steady_now(); steady_now() < give_up;
       co_await sleep_for(pause_between_looks)) {
    const auto nodes = co_await server.list(nodes_route);
    if (!nodes && nodes.error().code == Code::unavailable && steady_now() < heard + longest_silence)
      continue;
    CO_TRY(nodes);
    heard = steady_now();
    CO_TRY_LET(node, find_node(*nodes, name));
    const std::string state = text_of(node, "state");
    if (state == "drained") {
      const auto is_ready = [](const auto& each) { return text_of(each, "state") == "ready"; };
      if (std::ranges::none_of(*nodes, is_ready))
        tell("no other node is ready, so its sandboxes are paused; they wake on access");
      co_return 0;
    }
    if (state != "draining" && state != "silent") {
      co_return fail(Code::conflict, "node {} is {}, and was not drained", printable(name),
                     printable(state));
    }
    const std::string news =
        printable(fmt::format("{}: {} sandboxes and {} uploads are left", state,
                              text_of(node, "sandboxes"), text_of(node, "waitingUploads")));
    if (std::exchange(told, news) != news) tell(news);
  }
  co_return fail(Code::timeout, "node {} is still being drained", printable(name));
}

Task<Result<int>> drain(Result<Remote> server, std::string name, DrainOptions options) {
  CO_TRY_LET(route, route_of(nodes_route, name, "/drain"));
  CO_TRY(server);
  CO_TRY(co_await server->call(options.undo ? "DELETE" : "PUT", route));
  if (options.undo || options.no_wait) co_return 0;
  co_return co_await until_drained(*server, name);
}

struct Limit {
  const char* flag;
  const char* field;
  std::optional<std::string> QuotaOptions::* typed;

  bool is_size() const { return std::string_view(field).ends_with("MB"); }
};

constexpr std::array limits = {
    Limit{"--sandboxes", "sandboxes", &QuotaOptions::sandboxes},
    Limit{"--vcpus", "vcpus", &QuotaOptions::vcpus},
    Limit{"--memory", "memoryMB", &QuotaOptions::memory},
    Limit{"--storage", "storageMB", &QuotaOptions::storage},
    Limit{"--creates-per-second", "createsPerSecond", &QuotaOptions::creates_per_second}};

Result<json::object> parse_changes(const QuotaOptions& options) {
  json::object changes;
  for (const Limit& limit : limits) {
    if (!(options.*limit.typed)) continue;
    const std::string typed = to_lower(trim(*(options.*limit.typed)));
    if (typed == "none") {
      changes[limit.field] = nullptr;
    } else if (limit.is_size() && typed != "0") {
      TRY(add_mebibytes(changes, limit.field, limit.flag, options.*limit.typed));
    } else if (const auto number = parse_integer<uint32_t>(typed)) {
      changes[limit.field] = *number;
    } else {
      return fail(Code::invalid_argument, "{} takes a whole number or `none`, not \"{}\"",
                  limit.flag, printable(typed));
    }
  }
  return changes;
}

Result<int> print_quota(const json::object& quota, Format format) {
  if (format == Format::json) return print(json::serialize(quota) + "\n");
  const auto cell = [](const json::value& holder, const Limit& limit, const char* absent) {
    const std::string text = text_of(holder, limit.field);
    return text.empty() ? absent : limit.is_size() ? mebibytes_of(holder, limit.field) : text;
  };
  const json::value used = quota.contains("used") ? quota.at("used") : json::value();
  std::vector<Row> rows = {{"QUOTA", "LIMIT", "USED"}};
  for (const Limit& limit : limits) {
    rows.push_back({limit.flag + 2, cell(quota, limit, "none"), cell(used, limit, "")});
  }
  return print(format_table(std::move(rows)));
}

Task<Result<json::object>> fetch_quota(Remote& server, const std::string& route) {
  CO_TRY_LET(quota, co_await server.call("GET", route));
  if (!quota.is_object()) co_return fail(Code::protocol, "the server's reply is not a quota");
  co_return std::move(quota.get_object());
}

Task<Result<int>> change_quota(Result<Remote> server, std::string route, json::object changes,
                               Format format) {
  CO_TRY(server);
  if (!changes.empty()) {
    CO_TRY_LET(quota, co_await fetch_quota(*server, route));
    quota.erase("used");
    for (const auto& [field, value] : changes) quota[field] = value;
    CO_TRY(co_await server->call("PUT", route, std::move(quota)));
  }
  CO_TRY_LET(quota, co_await fetch_quota(*server, route));
  co_return print_quota(quota, format);
}

}  // namespace

Result<int> list_nodes(const Layout& layout, Format format) {
  return run_loop(print_listing(Remote::for_admin(layout), nodes_route,
                                {{"ID", "id"},
                                 {"NAME", "name"},
                                 {"STATE", "state"},
                                 {"ADDRESS", "address"},
                                 {"VMM", "vmm"},
                                 {"SANDBOXES", "sandboxes"},
                                 {"WARM", "warmVms"},
                                 {"MEMORY", "memoryAdmittedMB", memory_of},
                                 {"UPLOADS", "waitingUploads"},
                                 {"SEEN", "seenAt", time_of}},
                                format));
}

Result<int> drain_node(const Layout& layout, const std::string& node, DrainOptions options) {
  return run_loop(drain(Remote::for_admin(layout), node, options));
}

Result<int> remove_node(const Layout& layout, const std::string& node) {
  TRY_LET(route, route_of(nodes_route, node, ""));
  TRY(call_once(Remote::for_admin(layout), "DELETE", route));
  return 0;
}

Result<int> show_or_set_quota(const Layout& layout, const std::string& project,
                              const QuotaOptions& options, Format format) {
  TRY_LET(route, route_of("/airlock/v1/projects", project, "/quota"));
  TRY_LET(changes, parse_changes(options));
  return run_loop(change_quota(Remote::for_admin(layout), route, std::move(changes), format));
}

}  // namespace airlock::cli
