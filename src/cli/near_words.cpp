#include "cli/near_words.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace airlock::cli {
namespace {

constexpr auto habits = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"list", "ls"},
    {"ps", "ls"},
    {"delete", "rm"},
    {"kill", "rm"},
    {"remove", "rm"},
    {"ssh", "shell"},
    {"start", "serve"},
    {"version", "--version"},
});

std::vector<std::string> words_of(const Grammar& grammar) {
  std::vector<std::string> words;
  for (const auto& option : grammar.options) {
    std::ranges::copy_if(option.names, std::back_inserter(words),
                         [](const auto& name) { return name.starts_with("--"); });
  }
  for (const auto& command : grammar.commands) words.push_back(command.name);
  return words;
}

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::optional<std::string> meant_by(std::string_view typed, const Grammar& grammar) {
  const auto words = words_of(grammar);
  for (const auto& [habit, ours] : habits) {
    if (typed == habit && std::ranges::count(words, ours) > 0) return std::string(ours);
  }
  typed = typed.substr(0, typed.find('='));
  const auto slips = [&](std::string_view word) -> size_t {
    return std::ranges::is_permutation(typed, word) ? 1 : edit_distance(typed, word);
  };
  const auto nearest = std::ranges::min_element(words, {}, slips);
  if (nearest == words.end() || slips(*nearest) > (typed.size() < 8 ? 1 : 2)) return std::nullopt;
  return *nearest;
}

}  // namespace airlock::cli
