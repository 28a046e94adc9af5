#include "cli/service/cluster_settings.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/file.h"
#include "cluster/joining.h"
#include "database/postgres.h"

namespace airlock::cli {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(trim(value));
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Result<std::string> read_or_keep(const std::string& path, std::string fresh) {
  if (exists(path)) return read_file(path);
  TRY(replace_file(path, fresh, 0600, Durability::survives_power_loss));
  return fresh;
}

}  // namespace

Result<void> read_cluster_variables(Settings& settings) {
  if (auto name = variable("AIRLOCK_NODE_NAME"); !name.empty())
    settings.node_name = std::move(name);
  auto url = variable("AIRLOCK_DATABASE");
  if (url.empty()) return ok();
  if (!database::is_postgres_url(url)) {
    return fail(Code::invalid_argument, "AIRLOCK_DATABASE must be a postgresql:// URL");
  }
  settings.database = std::move(url);
  return ok();
}

Result<void> check_role(std::string_view role, const Settings& settings) {
  if (role == "all") return ok();
  if (role != "control" && role != "node") {
    return fail(Code::invalid_argument, "--role must be all, control or node");
  }
  const auto needs = [&](std::string_view what) {
    return fail(Code::invalid_argument, "--role {} needs the setting {}; see docs/cluster.md", role,
                what);
  };
  if (settings.object_store.empty()) return needs("object_store, which all of the cluster shares");
  if (role == "node") return settings.cluster.control.empty() ? needs("cluster.control") : ok();
  if (settings.database.empty()) return needs("database, or the variable AIRLOCK_DATABASE");
  if (settings.kms.key_file.empty()) return needs("kms.key_file, the same for every replica");
  return ok();
}

Result<std::string> read_cluster_token(const Settings& settings) {
  std::string token = variable("AIRLOCK_CLUSTER_TOKEN");
  if (token.empty() && !settings.cluster.token_file.empty()) {
    const auto text = read_file(settings.cluster.token_file);
    if (!text) return wrap(text.error(), "cluster.token_file");
    token = trim(*text);
  }
  if (token.size() >= cluster::min_token_length) return token;
  return fail(Code::invalid_argument,
              "cluster.token_file, or the variable AIRLOCK_CLUSTER_TOKEN, must hold a token of at "
              "least {} characters: `openssl rand -hex 32` makes one",
              cluster::min_token_length);
}

Result<net::KeyPair> node_keys(const Layout& layout) {
  TRY_LET(fresh, net::make_key_pair());
  auto keys = read_or_keep(layout.node_key(), fresh.private_key).and_then(net::key_pair_of);
  if (!keys) return wrap(keys.error(), "read {}", layout.node_key());
  return keys;
}

Result<cluster::MemberConfig> member_config(const Layout& layout, const Settings& settings,
                                            std::string token, net::Listener listener) {
  if (!exists(layout.node_id()) && exists(layout.database())) {
    return fail(Code::conflict,
                "{} is a single machine's: `airlock migrate` moves its data to the cluster",
                layout.root);
  }
  TRY_LET(text, read_or_keep(layout.node_id(), NodeId::generate().str() + "\n"));
  const auto id = NodeId::parse(trim(text));
  if (!id) return wrap(id.error(), "read {}", layout.node_id());
  TRY_LET(keys, node_keys(layout));

  const auto& advertised = settings.cluster.advertise;
  const net::Address& bound = listener.address;
  const bool is_everywhere = bound.host == "0.0.0.0" || bound.host == "::";
  const auto listened = is_everywhere ? fmt::format(":{}", bound.port) : bound.str();
  return cluster::MemberConfig{*id,
                               settings.node_name.empty() ? host_name() : settings.node_name,
                               keys,
                               std::move(token),
                               settings.cluster.control,
                               advertised.empty() ? listened : advertised,
                               std::move(listener.socket)};
}

}  // namespace airlock::cli
