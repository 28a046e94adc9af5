#include "base/loop_end.h"

#include <boost/asio/execution_context.hpp>
#include <vector>

namespace airlock {
namespace {

namespace asio = boost::asio;

class Holders : public asio::execution_context::service {
 public:
  using key_type = Holders;
  explicit Holders(asio::execution_context& loop) : service(loop) {}

  void add(std::weak_ptr<LoopBound> holder) {
    if (all_.size() == all_.capacity()) {
      std::erase_if(all_, [](const auto& each) { return each.expired(); });
    }
    all_.push_back(std::move(holder));
  }

 private:
  void shutdown() override {
    for (const auto& each : all_) {
      if (const auto holder = each.lock()) holder->loop_ends();
    }
  }

  std::vector<std::weak_ptr<LoopBound>> all_;
};

}  // namespace

void notify_at_loop_end(const Executor& executor, std::weak_ptr<LoopBound> holder) {
  asio::use_service<Holders>(asio::query(executor, asio::execution::context))
      .add(std::move(holder));
}

}  // namespace airlock
