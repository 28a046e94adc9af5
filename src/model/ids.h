#pragma once

#include <cstdint>

#include "base/id.h"

namespace airlock {

struct OrganizationTag {
  static constexpr auto name = "organization";
};
struct ProjectTag {
  static constexpr auto name = "project";
};
struct ApiKeyTag {
  static constexpr auto name = "API key";
};
struct SandboxTag {
  static constexpr auto name = "sandbox";
};
struct TemplateTag {
  static constexpr auto name = "template";
};
struct BuildTag {
  static constexpr auto name = "build";
};
struct VmTag {
  static constexpr auto name = "VM";
};
struct CheckpointTag {
  static constexpr auto name = "checkpoint";
};
struct SecretTag {
  static constexpr auto name = "secret";
};
struct RuntimeTag {
  static constexpr auto name = "runtime";
};
struct NodeTag {
  static constexpr auto name = "node";
};
struct ReplicaTag {
  static constexpr auto name = "replica";
};
struct ImageTag {
  static constexpr auto name = "image";
};

using OrganizationId = Id<OrganizationTag>;
using ProjectId = Id<ProjectTag>;
using ApiKeyId = Id<ApiKeyTag>;
using SandboxId = Id<SandboxTag>;
using TemplateId = Id<TemplateTag>;
using BuildId = Id<BuildTag>;
using VmId = Id<VmTag>;  // A VM exists, in the warm pool, before its sandbox does.
using CheckpointId = Id<CheckpointTag>;
using SecretId = Id<SecretTag>;
using RuntimeId = Id<RuntimeTag>;
using ImageId = Id<ImageTag>;
using NodeId = Id<NodeTag>;
using ReplicaId = Id<ReplicaTag>;  // One run of one control process.

// The node of a single machine.
inline NodeId local_node() { return *NodeId::parse("local"); }

// Counts a sandbox's activations. A node refuses a request from an earlier one.
using Epoch = uint64_t;

}  // namespace airlock
