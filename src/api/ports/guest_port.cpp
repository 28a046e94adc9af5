#include "api/ports/guest_port.h"

#include "api/guest.h"
#include "base/condition.h"

namespace airlock::api {
namespace {

// For a program that takes no input, or says nothing after the last of it. Its client may be gone.
constexpr Duration stall_time = 5min;

class GuestPort final : public net::Stream {
 public:
  GuestPort(Services& services, SandboxId id) : services_(services), id_(std::move(id)) {}

  Task<Result<void>> connect(pb::Request request) {
    Guest guest(services_, id_, node::Use::visit);
    auto stream = co_await guest.call(std::move(request));
    if (!stream && means_no_sandbox(stream.error())) stream.error().code = Code::gone;
    if (!stream) co_return Failure(stream.error());
    stream_ = std::move(*stream);
    CO_TRY(co_await await_reply(*stream_, pb::Reply::kDone));
    co_return ok();
  }

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    while (taken_ == piece_.size()) {
      CO_TRY_LET(incoming,
                 co_await unless_reset(channel::receive(*stream_), &GuestPort::until_forsaken));
      if (std::holds_alternative<channel::End>(incoming)) co_return 0;
      auto* frame = std::get_if<channel::Frame>(&incoming);
      if (frame == nullptr) co_return unexpected_answer();
      piece_ = std::move(frame->payload);
      taken_ = 0;
    }
    const size_t count = piece_.copy(buffer.data(), buffer.size(), taken_);
    taken_ += count;
    co_return count;
  }

  Task<Result<void>> write_all(std::string_view bytes) override {
    if (bytes.empty()) co_return ok();
    co_return co_await unless_reset(stream_->send(channel::FrameKind::data, bytes),
                                    &GuestPort::until_stalled);
  }

  Task<Result<void>> finish() override {
    if (!is_reset_) stream_->finish();
    is_finished_ = true;
    changed_.notify_all();
    co_return ok();
  }

  // The guest hears of it when this is destroyed.
  void reset() override {
    is_reset_ = true;
    changed_.notify_all();
  }

 private:
  Task<void> until_stalled() {
    const Deadline deadline = patient_deadline(stall_time);
    while (!is_reset_ && co_await changed_.wait_until(deadline)) continue;
    reset();
  }

  Task<void> until_forsaken() {
    while (!is_reset_ && !is_finished_) co_await changed_.wait();
    co_await until_stalled();
  }

  template <class T>
  Task<Result<T>> unless_reset(Task<Result<T>> task, Task<void> (GuestPort::*until)()) {
    auto outcome = co_await unless((this->*until)(), std::move(task));
    if (!outcome) co_return fail(Code::unavailable, "the connection was reset");
    co_return std::move(*outcome);
  }

  Services& services_;
  SandboxId id_;
  GuestStream stream_;
  std::string piece_;
  size_t taken_ = 0;
  bool is_finished_ = false;
  bool is_reset_ = false;
  Condition changed_;
};

}  // namespace

Task<Result<net::StreamPtr>> dial_guest(Services& services, SandboxId id, uint16_t port,
                                        Loopback loopback) {
  pb::Request request;
  request.mutable_dial()->set_port(port);
  request.mutable_dial()->set_loopback(loopback == Loopback::reached);
  auto connection = std::make_unique<GuestPort>(services, std::move(id));
  CO_TRY(co_await connection->connect(std::move(request)));
  co_return std::move(connection);
}

Task<Result<void>> while_it_runs(Services& services, SandboxId id, Task<Result<void>> work) {
  std::optional<Error> end;
  auto done =
      co_await unless(store(services.end_watch.until_ended(std::move(id)), end), std::move(work));
  co_return done ? std::move(*done) : Failure(*end);
}

}  // namespace airlock::api
