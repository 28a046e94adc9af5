#pragma once

#include "cli/service/machine.h"
#include "cluster/member.h"
#include "cluster/replica.h"

// Each wires its parts together, and serves until a signal or `airlock stop` ends it.
namespace airlock::cli {

Result<void> run_single(Front front, MachineParts parts, std::string database,
                        control::Options options);
Result<void> run_control(Front front, cluster::ReplicaConfig config);
Result<void> run_node(Front front, MachineParts parts, cluster::MemberConfig config);

}  // namespace airlock::cli
