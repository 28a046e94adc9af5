#include "cli/service/succession.h"

#include "base/file.h"
#include "base/text.h"
#include "base/workers.h"
#include "cli/service/cluster_settings.h"
#include "database/replicas.h"

namespace airlock::cli {
namespace {

using database::Connection;

Result<net::KeyPair> keys_of_machine(const Layout& layout) {
  TRY_LET(id, exists(layout.node_id()) ? read_file(layout.node_id()) : local_node().str());
  if (trim(id) != local_node().str()) {
    return fail(Code::conflict, "{} is a node's: start with --role node", layout.root);
  }
  return node_keys(layout);
}

}  // namespace

Task<Result<void>> claim_shared_database(database::Database& database, Layout layout) {
  CO_TRY_LET(keys, co_await offload([&] { return keys_of_machine(layout); }));
  const auto claim = [&](std::optional<std::string> owner) -> Result<std::string> {
    if (!owner || *owner == keys.public_key) return keys.public_key;
    return fail(Code::conflict,
                "this database belongs to a server with another data directory, and two would both "
                "run its sandboxes. For several machines use --role control and --role node. If "
                "that one is gone for good: DELETE FROM cluster_values WHERE name = 'machine'");
  };
  CO_TRY(co_await database.write(
      [&](Connection& db) { return database::update_shared_value(db, "machine", claim); }));
  co_return co_await offload([&] {
    return replace_file(layout.node_id(), local_node().str() + "\n", 0600,
                        Durability::survives_power_loss);
  });
}

Task<Result<void>> store_for_replicas(database::Database& database, Layout layout) {
  for (const auto& each : {std::pair("gateway authority", layout.certificate_authority()),
                           std::pair("access", layout.access())}) {
    CO_TRY_LET(text, co_await offload([&] { return read_file(each.second); }));
    CO_TRY(co_await database.write([&](Connection& db) {
      return database::update_shared_value(
          db, each.first, [&](const auto&) -> Result<std::string> { return text; });
    }));
  }
  co_return ok();
}

}  // namespace airlock::cli
