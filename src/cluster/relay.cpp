#include "cluster/relay.h"

#include "cluster/calls.h"
#include "cluster/messages.h"

namespace airlock::cluster {
namespace {

using channel::Frame;
using channel::FrameKind;

bool announces_error(const Frame& frame) {
  return frame.kind == FrameKind::message && frame.payload.empty();
}

// False if control has cut the call.
Task<bool> pass_in(channel::Stream& control, channel::Stream& guest) {
  for (;;) {
    const auto frame = co_await control.receive();
    if (!frame) co_return false;
    if (!*frame) guest.finish();
    // What the guest has to say of a failure is still to be passed out.
    if (!*frame || !co_await guest.send((*frame)->kind, (*frame)->payload)) co_return true;
  }
}

// False if the call has failed.
Task<bool> pass_out(channel::Stream& guest, channel::Stream& control) {
  for (;;) {
    auto frame = co_await guest.receive();
    if (frame && *frame && announces_error(**frame)) {
      frame = fail(Code::protocol, "the guest sent an empty reply");
    }
    if (!frame && co_await control.send(FrameKind::message, "")) {
      std::ignore = co_await send_message(control, reply_of(Failure(frame.error())));
    }
    if (!frame || !*frame) {
      control.finish();
      co_return frame.has_value();
    }
    if (!co_await control.send((*frame)->kind, (*frame)->payload)) co_return false;
  }
}

class Relayed final : public channel::Stream {
 public:
  explicit Relayed(StreamPtr link) : link_(std::move(link)) {}

  Task<Result<void>> send(FrameKind kind, std::string_view payload) override {
    return link_->send(kind, payload);
  }
  void finish() override { link_->finish(); }
  Task<void> abandoned() override { return link_->abandoned(); }

  Task<Result<std::optional<Frame>>> receive() override {
    if (!failure_) {
      auto frame = co_await link_->receive();
      if (!frame || !*frame || !announces_error(**frame)) co_return frame;
      failure_ = {Code::unavailable, "the call was cut"};
      const auto reason = co_await receive_message(*link_);
      if (reason) failure_ = decode<Error>(reason->body).value_or(*failure_);
    }
    co_return Failure(*failure_);
  }

 private:
  StreamPtr link_;
  std::optional<Error> failure_;
};

}  // namespace

Task<void> relay(channel::Stream& control, channel::Stream& guest) {
  // Each half ends the call only when the other has nothing left to pass.
  const auto inward = [&]() -> Task<void> {
    if (co_await pass_in(control, guest)) co_await control.abandoned();
  };
  const auto outward = [&]() -> Task<void> {
    if (co_await pass_out(guest, control)) co_await guest.abandoned();
  };
  co_await race(inward(), outward());
}

StreamPtr relayed(StreamPtr link) { return std::make_unique<Relayed>(std::move(link)); }

}  // namespace airlock::cluster
