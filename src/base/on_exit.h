#pragma once

#include <utility>

namespace airlock {

// Runs a function when the scope is left, unless it was dismissed.
template <class Function>
class [[nodiscard]] OnExit {
 public:
  explicit OnExit(Function function) : function_(std::move(function)) {}
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;
  ~OnExit() {
    if (armed_) function_();
  }

  void dismiss() { armed_ = false; }

 private:
  Function function_;
  bool armed_ = true;
};

}  // namespace airlock
