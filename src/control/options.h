#pragma once

#include <functional>

#include "base/clock.h"
#include "model/ids.h"
#include "model/settings.h"
#include "net/tls.h"
#include "vault/kms/kms.h"

namespace airlock::storage {
class ObjectStore;
}

namespace airlock::control {

using Clock = std::function<WallTime()>;

struct RegistryOptions {
  std::map<std::string, std::string> mirrors;  // URLs, by the registry that each stands in for.
  std::vector<egress::Cidr> allow_private;
  std::optional<net::TlsTrust> trust;
};

// What only a replica in a cluster has.
struct Replica {
  ReplicaId id = ReplicaId::generate();
  std::shared_ptr<storage::ObjectStore> objects;  // For what is uploaded for builds.
  std::string secret;                             // The same in all of them.
};

struct Options {
  std::optional<Replica> replica;
  Clock now = wall_now;
  egress::Groups egress_groups;
  LifecycleSettings lifecycle;
  std::string key_file;  // Its key wraps those of the projects.
  vault::KeyServices key_services;
  Duration key_lifetime = KmsSettings().cache;
  std::string uploads_folder;
  RegistryOptions registry;
  size_t builds_at_once = 2;
  // For a template to be readied, before its create is told to try again. SDKs give up at 60 s.
  Duration preparation_wait = 45s;

  // How often deadlines are looked at; and each node's schedule, decisions and pool.
  Duration tick = 500ms;
  Duration node_tick = 500ms;
  // Ticks this far apart on the clock mean an outage or a jump. After one, and after a start, no
  // deadline that was already set falls within the grace period.
  Duration outage = 10s;
  std::chrono::milliseconds grace = 30s;

  // How often the database is compared with what a node holds.
  Duration sweep = 10s;
  // The pause after a failed step doubles from this up to `sweep`.
  Duration first_retry = 100ms;
  std::chrono::milliseconds keep_ended = 24h;
};

}  // namespace airlock::control
