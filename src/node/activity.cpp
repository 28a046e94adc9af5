#include "node/activity.h"

namespace airlock::node {

class Activity::Tracked final : public channel::Stream {
 public:
  Tracked(std::shared_ptr<Activity> activity, std::unique_ptr<channel::Stream> stream,
          bool is_visit)
      : activity_(std::move(activity)), stream_(std::move(stream)), is_visit_(is_visit) {
    ++activity_->streams_;
    if (is_visit_) ++activity_->visits_;
  }
  ~Tracked() override {
    --activity_->streams_;
    if (is_visit_) --activity_->visits_;
    activity_->touch();
  }

  Task<Result<void>> send(channel::FrameKind kind, std::string_view payload) override {
    return stream_->send(kind, payload);
  }
  void finish() override { stream_->finish(); }
  Task<Result<std::optional<channel::Frame>>> receive() override { return stream_->receive(); }
  Task<void> abandoned() override { return stream_->abandoned(); }

 private:
  std::shared_ptr<Activity> activity_;
  std::unique_ptr<channel::Stream> stream_;
  bool is_visit_;
};

std::unique_ptr<channel::Stream> Activity::track(std::unique_ptr<channel::Stream> stream,
                                                 bool is_visit) {
  return std::make_unique<Tracked>(shared_from_this(), std::move(stream), is_visit);
}

}  // namespace airlock::node
