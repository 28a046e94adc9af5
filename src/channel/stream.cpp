#include "channel/stream.h"

#include <algorithm>

#include "channel/multiplexer.h"

namespace airlock::channel {
namespace {

constexpr size_t max_unsent = 2 * chunk_bytes;

// send() waits until what is queued can leave without the peer reading any more, so a stream that
// is finished and dropped does not linger. Even finishing needs a window that is not empty.
bool is_backed_up(const Call& call) {
  return call.multiplexer != nullptr &&
         call.unsent.size() >= std::min(max_unsent, call.multiplexer->send_window(call));
}

Task<Result<void>> send_on(std::shared_ptr<Call> call, FrameKind kind, std::string_view payload) {
  const bool whole = kind == FrameKind::message;
  if (whole && payload.size() > max_message_bytes) {
    co_return fail(Code::too_large, "a message is longer than {} bytes", max_message_bytes);
  }
  do {
    while (is_backed_up(*call)) co_await call->changed.wait();
    if (call->cut) co_return Failure(*call->cut);
    if (call->finished) co_return fail(Code::internal, "send on a stream that is finished");
    const auto piece = whole ? payload : payload.substr(0, chunk_bytes);
    call->unsent.append(encode_frame_header(kind, piece.size()));
    call->multiplexer->send(*call, piece);
    payload.remove_prefix(piece.size());
  } while (!payload.empty());

  while (is_backed_up(*call)) co_await call->changed.wait();
  if (call->cut && !call->unsent.empty()) co_return Failure(*call->cut);
  co_return ok();
}

Task<Result<std::optional<Frame>>> receive_on(std::shared_ptr<Call> call) {
  for (;;) {
    if (call->cut && call->cut->code == Code::gone) co_return Failure(*call->cut);
    auto frame = call->incoming.next();
    if (call->multiplexer != nullptr) call->multiplexer->credit(*call);
    if (frame || call->peer_finished) co_return frame;
    if (call->cut) co_return Failure(*call->cut);
    co_await call->changed.wait();
  }
}

Task<void> wait_for_cut(std::shared_ptr<Call> call) {
  while (!call->cut) co_await call->changed.wait();
}

class MultiplexedStream final : public Stream {
 public:
  explicit MultiplexedStream(std::shared_ptr<Call> call) : call_(std::move(call)) {}
  ~MultiplexedStream() override {
    if (call_->multiplexer != nullptr) call_->multiplexer->drop(*call_);
  }

  Task<Result<void>> send(FrameKind kind, std::string_view payload) override {
    return send_on(call_, kind, payload);
  }

  void finish() override {
    if (std::exchange(call_->finished, true)) return;
    if (call_->multiplexer != nullptr) call_->multiplexer->flush(*call_);
  }

  Task<Result<std::optional<Frame>>> receive() override { return receive_on(call_); }
  Task<void> abandoned() override { return wait_for_cut(call_); }

 private:
  std::shared_ptr<Call> call_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<Call> call) {
  return std::make_unique<MultiplexedStream>(std::move(call));
}

}  // namespace airlock::channel
