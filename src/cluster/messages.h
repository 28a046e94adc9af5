#pragma once

#include "cluster/codec.h"
#include "gateway/messages.h"
#include "model/cluster/node_record.h"
#include "node/archive_service.h"
#include "node/service.h"

// What goes between control and a node. Members are in their order. A name is never given another
// meaning, since replicas and nodes are upgraded one by one.
namespace airlock {

BOOST_DESCRIBE_ENUM(Code, invalid_argument, unauthenticated, forbidden, not_found, already_exists,
                    conflict, too_large, exhausted, no_space, unsupported, timeout, unavailable,
                    gone, protocol, internal)
BOOST_DESCRIBE_ENUM(Contents, full, disk)
BOOST_DESCRIBE_STRUCT(Error, (), (code, message))
BOOST_DESCRIBE_STRUCT(Shape, (), (vcpus, memory_mib, disk_mib))
BOOST_DESCRIBE_STRUCT(Size, (), (vcpus, memory_mib))
BOOST_DESCRIBE_STRUCT(Startup, (), (command, ready, user, folder, ready_timeout))
BOOST_DESCRIBE_STRUCT(Setup, (), (user, folder, startup))
BOOST_DESCRIBE_STRUCT(ArchiveName, (), (id, project))
BOOST_DESCRIBE_STRUCT(ArchiveKeys, (), (installation, project))
BOOST_DESCRIBE_STRUCT(ChunkPlace, (), (pack, offset, length))
BOOST_DESCRIBE_STRUCT(NamedChunk, (), (name, place))
BOOST_DESCRIBE_STRUCT(Renewal, (), (address, status, starting, leaving, cleared_for))
BOOST_DESCRIBE_STRUCT(Grant, (), (lease, fence, drained))

}  // namespace airlock

namespace airlock::node {

BOOST_DESCRIBE_ENUM(Use, access, report, visit)
BOOST_DESCRIBE_ENUM(Purpose, run_on, pause, salvage)
BOOST_DESCRIBE_STRUCT(Origin, (), (checkpoint, contents))
BOOST_DESCRIBE_STRUCT(StartSandbox, (),
                      (id, epoch, template_id, environment, rights, origin, shape, setup, boots,
                       pool))
BOOST_DESCRIBE_STRUCT(Preparation, (), (image, progress))
BOOST_DESCRIBE_STRUCT(TakeCheckpoint, (),
                      (sandbox, epoch, id, contents, purpose, needs_healthy_guest))
BOOST_DESCRIBE_STRUCT(TakenCheckpoint, (),
                      (guest_answered, added_bytes, stopped_for, runtime, machine))
BOOST_DESCRIBE_STRUCT(SandboxDecisions, (), (sandbox, decisions))
BOOST_DESCRIBE_STRUCT(HeldSandbox, (), (id, epoch, death, rights_revision, idle_for))
BOOST_DESCRIBE_STRUCT(ArchiveAccess, (), (project, keys))
BOOST_DESCRIBE_STRUCT(Upload, (), (checkpoint, access, relatives))

}  // namespace airlock::node

namespace airlock::cluster {

// For what has a form in JSON already.
template <class T, Result<T> (*parse)(const json::object&)>
struct OwnForm {
  static json::value encode(const T& value) { return to_json(value); }
  static T decode(const json::value& value) { return or_throw(parse(value.as_object())); }
};

template <>
struct Codec<NodeStatus> : OwnForm<NodeStatus, parse_node_status> {};
template <>
struct Codec<egress::Decision> : OwnForm<egress::Decision, egress::parse_decision> {};
template <>
struct Codec<egress::SecretRequest> : OwnForm<egress::SecretRequest, egress::parse_secret_request> {
};
template <>
struct Codec<egress::SecretAnswer> : OwnForm<egress::SecretAnswer, egress::parse_secret_answer> {};

// As a gateway reads them, which refuses a restriction that it does not know.
template <>
struct Codec<egress::Rights> {
  static json::value encode(const egress::Rights& rights) {
    return json::object{{"rights", gateway::enforce_message(rights)},
                        {"revision", rights.revision}};
  }
  static egress::Rights decode(const json::value& value) {
    auto rights = or_throw(gateway::parse_enforce(value.at("rights").as_object()));
    rights.revision = value.at("revision").to_number<uint64_t>();
    return rights;
  }
};

}  // namespace airlock::cluster
