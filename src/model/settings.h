#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/egress/rule_text.h"

namespace airlock {

enum class VmmPreference { automatic, firecracker, qemu };

// What one VM may ask of the host's disk; 0 is no limit.
struct DiskRate {
  uint64_t bytes_per_second = 0;
  uint64_t operations_per_second = 0;
};

// [egress]
struct EgressSettings {
  std::vector<std::string> resolvers;  // "ADDRESS:PORT"; empty: the host's.
  std::vector<egress::Cidr> allow_private;
  std::vector<std::string> trust;  // Files of roots, besides the host's.
  uint64_t bandwidth = 128 << 20;  // Bytes a second for each sandbox, each way; 0 is no limit.
  egress::Groups groups;
};

// [lifecycle]. A period of 0 is never.
struct LifecycleSettings {
  bool durable = true;  // durability = "full" or "none"
  std::chrono::milliseconds idle_pause = std::chrono::hours(6);
  std::chrono::milliseconds disk_snapshot_every = std::chrono::minutes(1);
  std::chrono::milliseconds checkpoint_every = std::chrono::minutes(10);
  std::chrono::milliseconds hung_after = std::chrono::minutes(5);
  uint64_t checkpoint_budget = uint64_t{32} << 30;  // Bytes, for each sandbox.
};

// [pool]: warm VMs. `base` always has its number, and any other template up to its number.
struct PoolSettings {
  std::map<std::string, uint32_t> by_name = {{"base", 2}, {"*", 4}};

  uint32_t limit_of(const std::string& name) const {
    return by_name.at(by_name.contains(name) ? name : "*");
  }
};

// [kms.aws] and [kms.vault]. What is empty here may come from the environment.
struct AwsKmsSettings {
  std::string region, endpoint, access_key_id, secret_access_key, session_token;
};

struct VaultSettings {
  std::string address, name_space, token, token_file;
};

// [cluster]
struct ClusterSettings {
  std::string listen = "0.0.0.0:7071";
  std::vector<std::string> control;
  std::string advertise;  // Empty: the address that control sees, with the port of `listen`.
  std::string token_file;
  std::chrono::milliseconds lease = std::chrono::seconds(20);
};

// [kms]
struct KmsSettings {
  std::string key_file;  // Empty: Layout::key_file().
  std::chrono::milliseconds cache = std::chrono::minutes(5);
  std::vector<std::string> trust;  // Files of roots, besides the host's.
  AwsKmsSettings aws;
  VaultSettings vault;
};

// The settings file, parsed. Comments give each key; docs/settings.md explains them.
struct Settings {
  std::string listen = "127.0.0.1:7070";
  std::string domain;  // Empty: airlock.localhost, with the port that is listened on.
  VmmPreference vmm = VmmPreference::automatic;
  bool require_kvm = false;
  double memory_overcommit = 2.0;
  double timeout_scale = 1.0;

  PoolSettings pool;
  std::map<std::string, std::string> registry_mirrors;  // [registry.mirrors] HOST = URL

  std::optional<uint64_t> node_memory;  // [node] memory; default: the host's.

  std::optional<uint64_t> storage_max_size;  // [storage] max_size; default: what the host can give.
  // [storage] sandbox_bandwidth and sandbox_iops
  DiskRate disk_rate = {.bytes_per_second = 500 << 20, .operations_per_second = 20'000};

  std::string database;  // A PostgreSQL URL. Empty: SQLite, in Layout::database().
  ClusterSettings cluster;
  std::string node_name;  // [node] name; empty: the host's.

  std::string object_store;  // A folder's path, or s3://BUCKET/PREFIX. Empty: Layout::objects().

  std::string tls_certificate;  // [tls] certificate and key; empty: the server makes its own.
  std::string tls_key;

  LifecycleSettings lifecycle;
  EgressSettings egress;
  KmsSettings kms;

  std::string firecracker_folder;  // [firecracker] folder; empty: look in the usual places.
};

}  // namespace airlock
