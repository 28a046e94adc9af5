#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "supervisor/machine.h"

// All that Airlock ever asks of Firecracker's API. Paths are those of the jail.
namespace airlock::vmm::firecracker {

struct Request {
  std::string method;
  std::string path;
  json::object body;
};

enum class SnapshotType { full, diff };

// Boots the machine, or restores it if it has an origin.
std::vector<Request> start_requests(const supervisor::Machine& machine, DiskRate rate);

// Replaces the limits that a snapshot, or an earlier server, gave the VM.
Request limit_disk_request(DiskRate rate);

Request pause_request();
Request resume_request();

// Writes to the `state` and `memory` of the VM's own folder.
Request snapshot_request(SnapshotType type);

}  // namespace airlock::vmm::firecracker
