#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "channel/bytes.h"

// What goes over the byte stream: see docs/channel.md.
namespace airlock::channel {

inline constexpr uint32_t protocol_version = 1;

// Stands before every greeting. Its bytes all differ, so it cannot overlap itself, and none is
// ASCII, so it cannot overlap a tag.
inline constexpr std::string_view marker =
    "\xf7\xa1\xc9\x8e\xd2\xb4\xfb\x93\xe6\x85\xbd\xc0\x9a\xee\xac\xd8";

inline constexpr size_t name_bytes = 8;  // Of a session's id and of a connection's tag.
inline constexpr size_t record_header_bytes = 4 + 8 + name_bytes;
inline constexpr size_t max_record_payload = chunk_bytes - record_header_bytes - name_bytes;

struct Greeting {
  uint32_t version = protocol_version;
  std::string session;
  uint64_t first = 0;  // Where in the session the bytes that follow belong.
  // From the host: the guest has answered in this session before. From the guest: it holds it.
  bool established = false;
};

struct Record {
  std::string_view tag;   // Names the connection.
  uint64_t received = 0;  // How many of the session's bytes the sender has.
  std::string_view payload;
  std::optional<Greeting> greeting;
};

std::string encode_header(std::string_view tag, uint64_t received, size_t payload_bytes);
std::string encode_record(std::string_view tag, uint64_t received, std::string_view payload);
std::string encode_greeting(std::string_view tag, uint64_t received, const Greeting& greeting);

struct ParsedRecord {
  enum class Shape { whole, partial, broken };
  Shape shape = Shape::broken;
  size_t size = 0;  // If partial: how many bytes it takes to say more.
  Record record;
};

// Reads the record or greeting with which the bytes begin.
ParsedRecord parse_record(std::string_view bytes);

size_t find_marker(std::string_view bytes);

}  // namespace airlock::channel
