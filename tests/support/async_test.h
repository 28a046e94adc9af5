#pragma once

#include "base/task.h"
#include "support/testing.h"

namespace airlock {

inline Task<void> fail_if_hung(Task<void> test) {
  if (co_await race(std::move(test), sleep_until(patient_deadline(120s))) == Winner::second) {
    ADD_FAILURE() << "the test did not end";
  }
}

}  // namespace airlock

// A test whose body is a coroutine, on an event loop of its own.
#define ASYNC_TEST(suite, name)                                                                \
  static ::airlock::Task<void> suite##_##name##_body();                                        \
  TEST(suite, name) { ::airlock::run_loop(::airlock::fail_if_hung(suite##_##name##_body())); } \
  static ::airlock::Task<void> suite##_##name##_body()
