#include "gateway/decision_log.h"

#include "gateway/limits.h"

namespace airlock::gateway {

void DecisionLog::add(egress::Decision decision) {
  constexpr size_t kept_bytes = 256;
  for (std::string* text : {&decision.host, &decision.method, &decision.path}) {
    if (text->size() > kept_bytes) *text = text->substr(0, kept_bytes);
  }
  const auto key_of = [](const egress::Decision& line) {
    return std::tie(line.allowed, line.protocol, line.host, line.port, line.method, line.path,
                    line.reason);
  };
  const bool full = decision.allowed ? allowed_lines_ >= max_allowed_decisions
                                     : lines_.size() - allowed_lines_ >= max_refused_decisions;
  if (full && !places_.contains(key_of(decision))) {
    decision = {.allowed = decision.allowed, .reason = "not-logged"};
  }

  if (const auto place = places_.find(key_of(decision)); place != places_.end()) {
    uint64_t& count = lines_[place->second].count;
    count = std::min<uint64_t>(count + 1, INT32_MAX);
    return;
  }
  places_.emplace(key_of(decision), lines_.size());
  decision.at = wall_now();
  if (decision.allowed) ++allowed_lines_;
  lines_.push_back(std::move(decision));
  added_.notify_all();
}

std::vector<egress::Decision> DecisionLog::take() {
  places_.clear();
  allowed_lines_ = 0;
  return std::exchange(lines_, {});
}

Task<void> DecisionLog::wait_for_any() {
  while (lines_.empty()) co_await added_.wait();
}

}  // namespace airlock::gateway
