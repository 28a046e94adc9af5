#pragma once

#include <deque>
#include <memory>

#include "gateway/secrets/masker.h"
#include "net/message.h"
#include "net/stream.h"

struct z_stream_s;

namespace airlock::gateway {

// Masks echoes in one reply from a secret's host.
class ReplyMask {
 public:
  explicit ReplyMask(const std::vector<std::string>& values) : masker_(values) {}

  std::string mask(std::string_view whole) const { return masker_.mask(whole); }
  void mask_fields(net::Headers& fields) const;
  // For the final head of a reply that has a body, or a WebSocket's. It fails if the body would be
  // in a coding that cannot be read here.
  Result<void> prepare_for_body(net::Headers& headers);
  Result<void> prepare_for_websocket(const net::Headers& headers);
  // The body was compressed, and is passed on plain.
  bool changes_length() const { return inflater_ != nullptr; }

  // Takes some of the front of `body`, so that a body that swells never takes much room.
  Result<void> pass(std::string_view& body, std::string& out);
  Result<void> finish(std::string& out);

 private:
  // Nothing is held back past the end of a message, for which the guest may be waiting.
  enum class Messages { none, websocket, grpc };

  struct EndInflation {
    void operator()(z_stream_s* stream) const;
  };

  Result<std::string> inflate(std::string_view compressed);
  void take_frames(std::string_view bytes, std::string& out);
  void take_frame_head(char byte, std::string& masked);
  void put_heads_back(std::string_view masked, std::string& out);

  Masker masker_;
  std::unique_ptr<z_stream_s, EndInflation> inflater_;
  bool is_cut_short_ = false;

  Messages messages_ = Messages::none;
  std::string head_;
  uint64_t payload_left_ = 0;
  bool ends_message_ = false;
  // A WebSocket's heads are kept from the masker, as an echo may span frames. Each is noted with
  // the number of payload bytes that came before it.
  std::deque<std::pair<uint64_t, std::string>> heads_;
  uint64_t taken_ = 0;
  uint64_t given_ = 0;
};

// What is read from `origin` passes through the mask, beginning with `already_read`.
net::StreamPtr masked_stream(net::StreamPtr origin, ReplyMask& mask, std::string already_read);

}  // namespace airlock::gateway
