#pragma once

#include <string>
#include <vector>

#include "model/ids.h"

namespace airlock {

// Where things are in a data directory. docs/storage.md says who owns each, and its format.
struct Layout {
  std::string root;

  // Root's.
  std::string settings() const { return root + "/airlock.toml"; }
  std::string server_lock() const { return root + "/server.lock"; }
  std::string jails() const { return root + "/jails"; }
  std::string runtimes() const { return root + "/runtimes"; }
  std::string runtime(const RuntimeId& id) const { return runtimes() + "/" + id.str(); }
  std::string pool_image() const { return root + "/pool.img"; }
  std::string pool() const { return root + "/pool"; }
  std::string images() const { return pool() + "/images"; }
  std::string image(const std::string& name) const { return images() + "/" + name; }

  // The service's.
  std::string state() const { return root + "/state"; }
  std::string database() const { return state() + "/airlock.db"; }
  std::string access() const { return state() + "/access.json"; }
  std::string certificate_authority() const { return state() + "/ca.pem"; }
  std::string tls_authority() const { return state() + "/tls-ca.pem"; }
  std::string tls_root() const { return state() + "/tls-root.crt"; }
  std::string key_file() const { return state() + "/master.key"; }
  std::string node_id() const { return state() + "/node-id"; }
  std::string node_key() const { return state() + "/node.key"; }
  std::string objects() const { return state() + "/objects"; }
  std::string uploads() const { return state() + "/uploads"; }
  std::string checkpoints() const { return pool() + "/checkpoints"; }
  std::string checkpoint(const CheckpointId& id) const { return checkpoints() + "/" + id.str(); }
  std::string vms() const { return pool() + "/vms"; }
  std::string vm(const VmId& id) const { return vms() + "/" + id.str(); }
  std::string vm_files(const VmId& id) const { return vm(id) + "/files"; }
  std::string vm_names(const VmId& id) const { return vm(id) + "/names"; }
  std::string set_aside() const { return pool() + "/set-aside"; }
};

// Those names of a folder's listing that are ids: drafts and locks have a dot.
template <class AnId>
std::vector<AnId> parse_ids(const std::vector<std::string>& names) {
  std::vector<AnId> ids;
  for (const auto& name : names) {
    if (auto id = AnId::parse(name)) ids.push_back(std::move(*id));
  }
  return ids;
}

}  // namespace airlock
