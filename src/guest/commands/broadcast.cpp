#include "guest/commands/broadcast.h"

#include <algorithm>

#include "guest/limits.h"

namespace airlock::guest {
namespace {

// Small writes are joined up to this size while they wait.
constexpr size_t frame_bytes = 32 * KiB;

size_t weight_of(const channel::Frame& frame) { return sizeof frame + frame.payload.size(); }

}  // namespace

Broadcast::Listener::Listener(Broadcast& broadcast) : broadcast_(broadcast) {
  broadcast_.listeners_.push_back(this);
  broadcast_.taken_.notify_all();
}

Broadcast::Listener::~Listener() {
  std::erase(broadcast_.listeners_, this);
  broadcast_.taken_.notify_all();
}

bool Broadcast::Listener::is_full() const { return backlog_bytes_ >= max_backlog_bytes; }

void Broadcast::Listener::append(channel::FrameKind kind, std::string_view bytes) {
  if (!is_full()) stalled_at_ = deadline_in(max_listener_stall);
  if (backlog_.empty() || backlog_.back().kind != kind ||
      backlog_.back().payload.size() + bytes.size() > frame_bytes) {
    backlog_bytes_ += weight_of(backlog_.emplace_back(channel::Frame{kind, {}}));
  }
  backlog_.back().payload += bytes;
  backlog_bytes_ += bytes.size();
}

Task<Result<std::optional<channel::Frame>>> Broadcast::Listener::next() {
  while (backlog_.empty() && !cut_off_ && !broadcast_.closed_) {
    co_await broadcast_.published_.wait();
  }
  if (cut_off_) {
    co_return fail(Code::exhausted,
                   "this listener stopped reading while others waited, so it has missed output");
  }
  if (backlog_.empty()) co_return std::nullopt;
  channel::Frame frame = std::move(backlog_.front());
  backlog_.pop_front();
  backlog_bytes_ -= weight_of(frame);
  stalled_at_ = deadline_in(max_listener_stall);
  broadcast_.taken_.notify_all();
  co_return std::move(frame);
}

Task<void> Broadcast::wait_for_room() {
  while (!closed_) {
    Listener* slowest = nullptr;
    bool one_waits = false;
    for (Listener* listener : listeners_) {
      one_waits |= listener->backlog_.empty();
      if (!listener->is_full()) continue;
      if (slowest == nullptr || listener->stalled_at_ < slowest->stalled_at_) slowest = listener;
    }
    if (slowest == nullptr) break;
    if (one_waits && slowest->stalled_at_ <= steady_now()) {
      slowest->cut_off_ = true;
      slowest->backlog_.clear();
      std::erase(listeners_, slowest);
    } else {
      co_await taken_.wait_until(one_waits ? slowest->stalled_at_ : Deadline::max());
    }
  }
}

void Broadcast::publish(channel::FrameKind kind, std::string_view bytes) {
  if (closed_) return;
  for (Listener* listener : listeners_) listener->append(kind, bytes);
  published_.notify_all();
}

void Broadcast::close() {
  closed_ = true;
  published_.notify_all();
  taken_.notify_all();
}

}  // namespace airlock::guest
