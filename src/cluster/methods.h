#pragma once

#include "cluster/calls.h"
#include "cluster/messages.h"

// Turns the methods of an interface into calls, and back. The arguments are a JSON array.
namespace airlock::cluster {

template <class... Arguments>
Message request_for(std::string method, const Arguments&... arguments) {
  json::array list;
  (list.push_back(encode(arguments)), ...);
  return {std::move(method), json::value(std::move(list))};
}

template <class T>
Task<Result<T>> result_of(Task<Result<json::value>> call) {
  const auto reply = co_await std::move(call);
  CO_TRY(reply);
  if constexpr (std::is_void_v<T>) {
    co_return ok();
  } else {
    co_return decode<T>(*reply);
  }
}

template <class T>
Task<Result<json::value>> json_of(Task<Result<T>> work) {
  const auto outcome = co_await std::move(work);
  CO_TRY(outcome);
  if constexpr (std::is_void_v<T>) {
    co_return json::value();
  } else {
    co_return encode(*outcome);
  }
}

inline Task<Result<json::value>> refusal(Error error) { co_return Failure(std::move(error)); }

template <class Object, class Base, class T, class... Parameters>
Task<Result<json::value>> invoke(Object& object, Task<Result<T>> (Base::*method)(Parameters...),
                                 const json::value& arguments) {
  try {
    [[maybe_unused]] size_t next = 0;
    // In braces, these are evaluated in order.
    std::tuple<Parameters...> decoded{decode_or_throw<Parameters>(arguments.at(next++))...};
    return json_of(
        std::apply([&](auto&... each) { return (object.*method)(std::move(each)...); }, decoded));
  } catch (const std::exception& exception) {
    return refusal({Code::protocol, fmt::format("a call is malformed: {}", exception.what())});
  }
}

inline Task<Result<json::value>> unknown(std::string_view method) {
  return refusal({Code::unsupported, fmt::format("Airlock {} has no call \"{}\"", AIRLOCK_VERSION,
                                                 printable(method, 64))});
}

}  // namespace airlock::cluster
