#include "storage/records.h"

#include "base/json.h"

namespace airlock::storage {
namespace {

constexpr int64_t format = 1;

struct Hardware {
  Backend backend;
  RuntimeId runtime;
  Shape shape;
};

json::object describe(const Hardware& hardware) {
  return {{"format", format},
          {"backend", to_string(hardware.backend)},
          {"runtime", hardware.runtime.str()},
          {"vcpus", hardware.shape.vcpus},
          {"memoryMiB", hardware.shape.memory_mib},
          {"diskMiB", hardware.shape.disk_mib}};
}

Result<Hardware> read_hardware(Fields& fields) {
  if (const auto found = fields.required_integer("format", 1); found > format) {
    return fail(Code::unsupported, "it has format {}, and this release reads up to {}", found,
                format);
  }
  const auto size = [&](std::string_view name) {
    return static_cast<uint32_t>(fields.required_integer(name, 1, UINT32_MAX));
  };
  const Shape shape{size("vcpus"), size("memoryMiB"), size("diskMiB")};
  const auto backend = parse_backend(fields.required_string("backend"));
  if (!backend) fields.reject("backend", "is not one that this release knows");
  const auto runtime = RuntimeId::parse(fields.required_string("runtime"));
  TRY(fields.check());
  TRY(runtime);
  return Hardware{*backend, *runtime, shape};
}

template <class AnId>
std::optional<AnId> read_id(Fields& fields, std::string_view name) {
  const auto text = fields.string(name);
  if (!text) return std::nullopt;
  auto id = AnId::parse(*text);
  if (id) return std::move(*id);
  fields.reject(name, "is not an id");
  return std::nullopt;
}

}  // namespace

std::string serialize(const VmRecord& record) {
  const auto& machine = record.machine;
  auto object = describe({machine.backend, machine.runtime, machine.shape});
  if (machine.origin) object["origin"] = machine.origin->str();
  object["machine"] = machine.version;
  if (record.root) object["root"] = record.root->str();
  if (record.tenant) {
    object["sandbox"] = record.tenant->sandbox.str();
    object["epoch"] = record.tenant->epoch;
  }
  return json::serialize(object) + "\n";
}

std::string serialize(const Manifest& manifest) {
  auto object = describe({manifest.backend, manifest.runtime, manifest.shape});
  object["machine"] = manifest.machine_version;
  object["cpu"] = manifest.cpu;
  if (manifest.contents != Contents::full) object["contents"] = to_string(manifest.contents);
  if (manifest.sandbox) object["sandbox"] = manifest.sandbox->str();
  if (manifest.parent) object["parent"] = manifest.parent->str();
  if (manifest.root) object["root"] = manifest.root->str();
  return json::serialize(object) + "\n";
}

Result<VmRecord> parse_vm_record(const VmId& id, std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  TRY_LET(hardware, read_hardware(fields));
  VmRecord record{{id, hardware.backend, hardware.runtime, hardware.shape}};
  record.machine.origin = read_id<CheckpointId>(fields, "origin");
  record.machine.version = fields.integer("machine").value_or(2);
  record.root = read_id<CheckpointId>(fields, "root");
  if (const auto sandbox = read_id<SandboxId>(fields, "sandbox")) {
    record.tenant = Tenant{*sandbox, static_cast<Epoch>(fields.required_integer("epoch", 0))};
  }
  TRY(fields.check());
  return record;
}

Result<Manifest> parse_manifest(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  TRY_LET(hardware, read_hardware(fields));
  Manifest manifest{hardware.backend, hardware.runtime, hardware.shape,
                    fields.required_integer("machine"), fields.required_string("cpu")};
  const auto contents = parse_contents(fields.string("contents").value_or("full"));
  if (!contents) fields.reject("contents", "is not one that this release knows");
  manifest.contents = contents.value_or(Contents::full);
  manifest.sandbox = read_id<SandboxId>(fields, "sandbox");
  manifest.parent = read_id<CheckpointId>(fields, "parent");
  manifest.root = read_id<CheckpointId>(fields, "root");
  TRY(fields.check());
  return manifest;
}

}  // namespace airlock::storage
