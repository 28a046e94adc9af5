#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace airlock {

// Code branches on this; people read Error::message. Secrets go in neither.
enum class Code {
  invalid_argument,
  unauthenticated,
  forbidden,
  not_found,
  already_exists,
  conflict,     // The request is sound, but not in the present state.
  too_large,    // Past a stated limit; trying again will not help.
  exhausted,    // Full for now; trying again may help.
  no_space,     // A disk is full.
  unsupported,  // Understood, but not built.
  timeout,
  unavailable,  // A peer cannot be reached, or has hung up.
  gone,         // The sandbox has ended.
  protocol,     // A peer broke the rules.
  internal,
};

struct Error {
  Code code = Code::internal;
  std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

// What a function that returns Result<void> returns when all is well.
inline Result<void> ok() { return {}; }

template <class... Args>
[[nodiscard]] Failure fail(Code code, fmt::format_string<Args...> text, Args&&... args) {
  return Failure(Error{code, fmt::format(text, std::forward<Args>(args)...)});
}

// Says what we were doing, in front of what went wrong.
template <class... Args>
[[nodiscard]] Failure wrap(const Error& cause, fmt::format_string<Args...> doing, Args&&... args) {
  return fail(cause.code, "{}: {}", fmt::format(doing, std::forward<Args>(args)...), cause.message);
}

Error error_from_errno(int number);

// wrap(), for the system call that has just set errno.
template <class... Args>
[[nodiscard]] Failure fail_errno(fmt::format_string<Args...> doing, Args&&... args) {
  return wrap(error_from_errno(errno), doing, std::forward<Args>(args)...);
}

}  // namespace airlock

// TRY(step) passes a failure on to the caller; TRY_LET(name, step) also names the value.
// The CO_ forms do the same in a coroutine.
#define TRY(...) AIRLOCK_TRY(return, __VA_ARGS__)
#define CO_TRY(...) AIRLOCK_TRY(co_return, __VA_ARGS__)
#define TRY_LET(name, ...) AIRLOCK_TRY_LET(return, name, __VA_ARGS__)
#define CO_TRY_LET(name, ...) AIRLOCK_TRY_LET(co_return, name, __VA_ARGS__)

#define AIRLOCK_TRY(leave, ...)                                                                 \
  do {                                                                                          \
    if (auto tried = (__VA_ARGS__); !tried) leave ::airlock::Failure(std::move(tried).error()); \
  } while (false)
#define AIRLOCK_TRY_LET(leave, name, ...)                                       \
  auto name##_tried = (__VA_ARGS__);                                            \
  if (!name##_tried) leave ::airlock::Failure(std::move(name##_tried).error()); \
  auto& name = *name##_tried
