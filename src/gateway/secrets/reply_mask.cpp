#include "gateway/secrets/reply_mask.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "base/text.h"
#include "base/units.h"
#include "gateway/big_endian.h"

namespace airlock::gateway {
namespace {

// Deflate swells about a thousandfold at most.
constexpr size_t compressed_step = 256;
constexpr size_t plain_step = 64 * KiB;
constexpr size_t max_heads_held = 4096;
constexpr uint8_t ping = 0x89;
constexpr uint8_t pong = 0x8a;

struct FrameHead {
  uint64_t payload = 0;
  bool ends_message = true;
};

// These two give nothing while the head is not whole.
std::optional<FrameHead> websocket_head(std::string_view head) {
  if (head.size() < 2) return std::nullopt;
  const uint64_t length = big_endian(head.substr(1, 1)) & 0x7fU;
  const size_t more = length == 127 ? 8 : length == 126 ? 2 : 0;
  if (head.size() < 2 + more) return std::nullopt;
  return FrameHead{more == 0 ? length : big_endian(head.substr(2)),
                   big_endian(head.substr(0, 1)) >= 0x80};
}

std::optional<FrameHead> grpc_head(std::string_view head) {
  if (head.size() < 5) return std::nullopt;
  return FrameHead{big_endian(head.substr(1))};
}

Failure unreadable(std::string_view coding) {
  return fail(Code::protocol,
              "it answered in the coding \"{}\", in which an echo of a secret cannot be masked",
              printable(coding, 32));
}

class MaskedStream final : public net::Stream {
 public:
  MaskedStream(net::StreamPtr inner, ReplyMask& mask, std::string already_read)
      : inner_(std::move(inner)), mask_(mask), unread_(std::move(already_read)) {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    while (ready_.empty()) {
      if (unread_.empty()) {
        CO_TRY_LET(count, co_await inner_->read_some(buffer));
        if (count == 0) co_return 0;
        unread_.assign(buffer.data(), count);
      }
      for (std::string_view rest = unread_; !rest.empty();) CO_TRY(mask_.pass(rest, ready_));
      unread_.clear();
    }
    const size_t count = ready_.copy(buffer.data(), buffer.size());
    ready_.erase(0, count);
    co_return count;
  }

  Task<Result<void>> write_all(std::string_view bytes) override { return inner_->write_all(bytes); }
  Task<Result<void>> finish() override { return inner_->finish(); }
  void reset() override { inner_->reset(); }

 private:
  net::StreamPtr inner_;
  ReplyMask& mask_;
  std::string unread_;
  std::string ready_;
};

}  // namespace

void ReplyMask::EndInflation::operator()(z_stream_s* stream) const {
  inflateEnd(std::unique_ptr<z_stream>(stream).get());
}

void ReplyMask::mask_fields(net::Headers& fields) const {
  net::Headers masked;
  for (const auto& [name, value] : fields) {
    const bool is_framing = name.starts_with(':') || to_lower(name) == "content-length";
    masked.add(is_framing ? name : masker_.mask(name), is_framing ? value : masker_.mask(value));
  }
  fields = std::move(masked);
}

Result<void> ReplyMask::prepare_for_body(net::Headers& headers) {
  const std::string type = to_lower(headers.get("content-type").value_or(""));
  if (type.starts_with("application/grpc") || type.starts_with("application/connect+")) {
    messages_ = Messages::grpc;
  }
  for (const auto* name : {"grpc-encoding", "connect-content-encoding"}) {
    const auto coding = headers.get(name).value_or("identity");
    if (coding != "identity") return unreadable(coding);
  }
  const std::string coding = to_lower(headers.get("content-encoding").value_or(""));
  if (headers.count("content-encoding") > 1) return unreadable("several");
  if (coding.empty() || coding == "identity") return ok();
  if (coding != "gzip" && coding != "x-gzip" && coding != "deflate") return unreadable(coding);
  constexpr int gzip_or_zlib = MAX_WBITS + 32;
  inflater_.reset(std::make_unique<z_stream>().release());
  if (inflateInit2(inflater_.get(), gzip_or_zlib) != Z_OK) return unreadable(coding);
  headers.remove("content-encoding");
  headers.remove("content-length");
  return ok();
}

Result<void> ReplyMask::prepare_for_websocket(const net::Headers& headers) {
  messages_ = Messages::websocket;
  if (const auto extension = headers.get("sec-websocket-extensions")) return unreadable(*extension);
  return ok();
}

Result<std::string> ReplyMask::inflate(std::string_view compressed) {
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = compressed.size();
  std::string plain;
  std::array<char, 16 * KiB> room;
  for (bool has_more = true; has_more;) {
    stream.next_out = reinterpret_cast<Bytef*>(room.data());
    stream.avail_out = room.size();
    const int status = ::inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      return fail(Code::protocol, "its compressed body is damaged");
    }
    plain.append(room.data(), room.size() - stream.avail_out);
    is_cut_short_ = status != Z_STREAM_END;
    has_more = stream.avail_in > 0 || (is_cut_short_ && stream.avail_out == 0);
    if (status == Z_STREAM_END) inflateReset(&stream);  // Another member may follow.
  }
  return plain;
}

Result<void> ReplyMask::pass(std::string_view& body, std::string& out) {
  std::string_view piece = body.substr(0, inflater_ ? compressed_step : plain_step);
  body.remove_prefix(piece.size());
  TRY_LET(inflated, inflater_ ? inflate(piece) : std::string());
  if (inflater_) piece = inflated;
  if (messages_ == Messages::none) {
    masker_.add(piece, out);
  } else {
    take_frames(piece, out);
  }
  if (heads_.size() > max_heads_held) return fail(Code::protocol, "it sends only empty frames");
  return ok();
}

Result<void> ReplyMask::finish(std::string& out) {
  if (is_cut_short_) return fail(Code::protocol, "its compressed body is cut short");
  masker_.flush(out);
  return ok();
}

void ReplyMask::take_frames(std::string_view bytes, std::string& out) {
  std::string masked;
  while (!bytes.empty()) {
    const auto part = bytes.substr(0, std::max<uint64_t>(payload_left_, 1));
    bytes.remove_prefix(part.size());
    if (payload_left_ == 0) {
      take_frame_head(part.front(), masked);
    } else {
      masker_.add(part, masked);
      payload_left_ -= part.size();
      taken_ += part.size();
    }
    if (head_.empty() && payload_left_ == 0 && ends_message_) masker_.flush(masked);
  }
  put_heads_back(masked, out);
}

void ReplyMask::take_frame_head(char byte, std::string& masked) {
  const bool is_grpc = messages_ == Messages::grpc;
  head_ += byte;
  // A body may only claim to be gRPC, and begin with an echo.
  if (is_grpc) masker_.add({&byte, 1}, masked);
  const auto whole = is_grpc ? grpc_head(head_) : websocket_head(head_);
  if (!whole) return;
  const auto first = static_cast<uint8_t>(head_.front());
  if (!is_grpc && (first == ping || first == pong) && static_cast<uint8_t>(head_[1]) < 126) {
    // It may come in the middle of a message, and of an echo, so it waits whole, as a head does.
    if (head_.size() < 2 + whole->payload) return;
    heads_.emplace_back(taken_, head_.substr(0, 2) + masker_.mask(head_.substr(2)));
    head_.clear();
    return;
  }
  payload_left_ = whole->payload;
  ends_message_ = whole->ends_message;
  if (!is_grpc) heads_.emplace_back(taken_, head_);
  head_.clear();
}

void ReplyMask::put_heads_back(std::string_view masked, std::string& out) {
  for (; !heads_.empty() && heads_.front().first <= given_ + masked.size(); heads_.pop_front()) {
    const size_t before = heads_.front().first - given_;
    out.append(masked.substr(0, before)).append(heads_.front().second);
    masked.remove_prefix(before);
    given_ += before;
  }
  out += masked;
  given_ += masked.size();
}

net::StreamPtr masked_stream(net::StreamPtr origin, ReplyMask& mask, std::string already_read) {
  return std::make_unique<MaskedStream>(std::move(origin), mask, std::move(already_read));
}

}  // namespace airlock::gateway
