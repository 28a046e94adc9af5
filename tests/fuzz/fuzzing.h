#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

namespace airlock {

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

// Words of the language mixed with any bytes, so that even a short run gets past the syntax.
inline std::string compose(FuzzedDataProvider& input, std::initializer_list<std::string_view> words,
                           size_t most_parts = 24) {
  std::string text;
  for (auto parts = input.ConsumeIntegralInRange<size_t>(0, most_parts); parts > 0; --parts) {
    const auto choice = input.ConsumeIntegralInRange<size_t>(0, words.size());
    text += choice < words.size() ? std::string(words.begin()[choice])
                                  : input.ConsumeRandomLengthString(300);
  }
  return text;
}

}  // namespace airlock
