#include "channel/reply_limit.h"

#include <array>
#include <optional>

#include "channel/guest.pb.h"
#include "channel/stream.h"

namespace airlock::channel {
namespace {

// The lite runtime has no reflection, so this says which fields are messages. A `flat` message has
// none within it, and a `list` has only flat ones, as its field 1.
enum class Shape { flat, list, reply, process, command, entry, entries, event, events };

struct Nesting {
  Shape outer;
  int field;
  Shape inner;
};

constexpr auto nestings = std::to_array<Nesting>({
    {Shape::reply, pb::Reply::kEnvironmentFieldNumber, Shape::list},
    {Shape::reply, pb::Reply::kMetricsFieldNumber, Shape::list},
    {Shape::reply, pb::Reply::kLogFieldNumber, Shape::list},
    {Shape::reply, pb::Reply::kProcessFieldNumber, Shape::process},
    {Shape::reply, pb::Reply::kEntryFieldNumber, Shape::entry},
    {Shape::reply, pb::Reply::kEntriesFieldNumber, Shape::entries},
    {Shape::reply, pb::Reply::kEventsFieldNumber, Shape::events},
    {Shape::list, 1, Shape::flat},
    {Shape::process, pb::Process::kCommandFieldNumber, Shape::command},
    {Shape::command, pb::Command::kEnvironmentFieldNumber, Shape::flat},
    {Shape::entry, pb::Entry::kMetadataFieldNumber, Shape::flat},
    {Shape::entries, pb::Entries::kEntriesFieldNumber, Shape::entry},
    {Shape::events, pb::FileEvents::kEventsFieldNumber, Shape::event},
    {Shape::event, pb::FileEvents::Event::kEntryFieldNumber, Shape::entry},
});

std::optional<Shape> shape_of(Shape outer, int field) {
  for (const Nesting& nesting : nestings) {
    if (nesting.outer == outer && nesting.field == field) return nesting.inner;
  }
  if (outer == Shape::reply) return Shape::flat;
  return std::nullopt;
}

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

enum WireType { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

// Takes what stands between a field's tag and its bytes, and gives how many of those there are.
std::optional<uint64_t> take_size(uint64_t tag, std::string_view& bytes) {
  switch (tag & 7) {
    case varint: return take_varint(bytes) ? std::optional<uint64_t>(0) : std::nullopt;
    case fixed64: return 8;
    case delimited: return take_varint(bytes);
    case fixed32: return 4;
    default: return std::nullopt;
  }
}

Result<void> count_fields(std::string_view bytes, Shape shape, size_t& count) {
  while (!bytes.empty()) {
    if (++count > max_message_fields) {
      return fail(Code::too_large, "a reply has more than {} fields", max_message_fields);
    }
    const auto tag = take_varint(bytes);
    const auto size = tag && *tag <= UINT32_MAX ? take_size(*tag, bytes) : std::nullopt;
    if (!size || *size > bytes.size()) return fail(Code::protocol, "a reply is malformed");
    const auto inner = shape_of(shape, static_cast<int>(*tag >> 3));
    if (inner && (*tag & 7) == delimited) TRY(count_fields(bytes.substr(0, *size), *inner, count));
    bytes.remove_prefix(*size);
  }
  return {};
}

}  // namespace

Result<void> check_reply_fields(std::string_view encoded) {
  size_t count = 0;
  return count_fields(encoded, Shape::reply, count);
}

}  // namespace airlock::channel
