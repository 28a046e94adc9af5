#include "channel/record.h"

#include <cstring>
#include <utility>

namespace airlock::channel {
namespace {

constexpr size_t greeting_bytes = 4 + name_bytes + 8 + 1;
constexpr size_t max_greeting_bytes = 256;  // Later versions may add to it.

Greeting decode_greeting(std::string_view payload) {
  return {.version = number_at<uint32_t>(payload, 0),
          .session = std::string(payload.substr(4, name_bytes)),
          .first = number_at<uint64_t>(payload, 4 + name_bytes),
          .established = payload[greeting_bytes - 1] != 0};
}

}  // namespace

std::string encode_header(std::string_view tag, uint64_t received, size_t payload_bytes) {
  std::string header;
  append_number(header, static_cast<uint32_t>(payload_bytes));
  append_number(header, received);
  header += tag;
  return header;
}

std::string encode_record(std::string_view tag, uint64_t received, std::string_view payload) {
  return encode_header(tag, received, payload.size()).append(payload).append(tag);
}

std::string encode_greeting(std::string_view tag, uint64_t received, const Greeting& greeting) {
  std::string payload;
  append_number(payload, greeting.version);
  payload += greeting.session;
  append_number(payload, greeting.first);
  append_number<uint8_t>(payload, greeting.established ? 1 : 0);
  return std::string(marker) + encode_record(tag, received, payload);
}

ParsedRecord parse_record(std::string_view bytes) {
  using enum ParsedRecord::Shape;
  const bool greets = bytes.starts_with(marker);
  const size_t header = greets ? marker.size() : 0;
  const size_t payload = header + record_header_bytes;
  if (bytes.size() < payload) return {partial, payload};

  const size_t length = number_at<uint32_t>(bytes, header);
  if (length > max_record_payload) return {broken};
  if (greets && (length < greeting_bytes || length > max_greeting_bytes)) return {broken};
  const size_t size = payload + length + name_bytes;
  if (bytes.size() < size) return {partial, size};

  Record record{.tag = bytes.substr(payload - name_bytes, name_bytes),
                .received = number_at<uint64_t>(bytes, header + 4),
                .payload = bytes.substr(payload, length)};
  if (bytes.substr(payload + length, name_bytes) != record.tag) return {broken};
  if (greets) record.greeting = decode_greeting(std::exchange(record.payload, {}));
  return {whole, size, std::move(record)};
}

size_t find_marker(std::string_view bytes) {
  if (bytes.size() < marker.size()) return std::string_view::npos;
  const void* found = memmem(bytes.data(), bytes.size(), marker.data(), marker.size());
  if (found == nullptr) return std::string_view::npos;
  return static_cast<const char*>(found) - bytes.data();
}

}  // namespace airlock::channel
