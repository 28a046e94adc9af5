#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "base/condition.h"
#include "model/egress/decision.h"

namespace airlock::gateway {

// The decisions that the node has yet to be told of. Repeats are folded into one line, and those
// past the limit into one whose reason is "not-logged".
class DecisionLog {
 public:
  void add(egress::Decision decision);
  std::vector<egress::Decision> take();
  Task<void> wait_for_any();

 private:
  using Key =
      std::tuple<bool, std::string, std::string, uint16_t, std::string, std::string, std::string>;

  std::vector<egress::Decision> lines_;
  std::map<Key, size_t, std::less<>> places_;
  size_t allowed_lines_ = 0;
  Condition added_;
};

}  // namespace airlock::gateway
