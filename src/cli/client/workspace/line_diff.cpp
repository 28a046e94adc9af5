#include "cli/client/workspace/line_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/text.h"

namespace airlock::cli {
namespace {

constexpr size_t context = 3;
constexpr int max_edits = 4000;
constexpr int64_t max_steps = 100'000'000;

struct Side {
  explicit Side(std::string_view text) {
    while (!text.empty()) {
      lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
      text.remove_prefix(lines.back().size());
    }
    is_kept.resize(lines.size());
  }

  std::vector<std::string_view> lines;  // With their ends.
  std::vector<bool> is_kept;
};

struct Line {
  size_t place = 0;
  size_t id = 0;  // The same for the same text.
};

// Myers's search for the fewest edits. rounds[d][i] is how far into `a` d edits reach, of which i
// are removals. Past the limits it marks nothing.
void keep_longest_match(const std::vector<Line>& a, const std::vector<Line>& b, Side& before,
                        Side& after) {
  const int a_size = static_cast<int>(a.size());
  const int b_size = static_cast<int>(b.size());
  std::vector<std::vector<int>> rounds;
  const auto ends_in_addition = [&](int d, int i) {
    return i == 0 || (i < d && rounds[d - 1][i - 1] < rounds[d - 1][i]);
  };
  const auto start_of = [&](int d, int i) {
    if (d == 0) return 0;
    return ends_in_addition(d, i) ? rounds[d - 1][i] : rounds[d - 1][i - 1] + 1;
  };
  int64_t steps = 0;
  for (int d = 0; d <= max_edits; ++d) {
    rounds.emplace_back(d + 1);
    for (int i = 0; i <= d; ++i) {
      int x = start_of(d, i);
      int y = x - (2 * i - d);
      for (; x < a_size && y < b_size && a[x].id == b[y].id; ++x, ++y) ++steps;
      if (steps > max_steps) return;
      rounds[d][i] = x;
      if (x < a_size || y < b_size) continue;
      for (; d >= 0; --d) {
        for (int at = start_of(d, i); at < rounds[d][i]; ++at) {
          before.is_kept[a[at].place] = after.is_kept[b[at - (2 * i - d)].place] = true;
        }
        if (!ends_in_addition(d, i)) --i;
      }
      return;
    }
  }
}

void mark_kept(Side& before, Side& after) {
  size_t first = 0;
  size_t old_end = before.lines.size();
  size_t new_end = after.lines.size();
  for (; first < std::min(old_end, new_end) && before.lines[first] == after.lines[first]; ++first) {
    before.is_kept[first] = after.is_kept[first] = true;
  }
  while (first < std::min(old_end, new_end) &&
         before.lines[old_end - 1] == after.lines[new_end - 1]) {
    before.is_kept[--old_end] = after.is_kept[--new_end] = true;
  }
  // A line that only one side has cannot match, and leaving it out makes most searches short.
  std::unordered_map<std::string_view, size_t> ids;
  for (size_t at = first; at < old_end; ++at) ids.emplace(before.lines[at], ids.size());
  std::vector<bool> is_shared(ids.size());
  std::vector<Line> a;
  std::vector<Line> b;
  for (size_t at = first; at < new_end; ++at) {
    const auto found = ids.find(after.lines[at]);
    if (found == ids.end()) continue;
    is_shared[found->second] = true;
    b.push_back({at, found->second});
  }
  for (size_t at = first; at < old_end; ++at) {
    if (const size_t id = ids[before.lines[at]]; is_shared[id]) a.push_back({at, id});
  }
  keep_longest_match(a, b, before, after);
}

// Tabs and Windows' line ends do no harm, and stay.
std::string shown(char sign, std::string_view line) {
  const std::string_view end = line.ends_with("\r\n") ? "\r\n" : line.ends_with('\n') ? "\n" : "";
  line.remove_suffix(end.size());
  std::vector<std::string> parts;
  for (const auto part : split(line, '\t')) parts.push_back(printable(part, SIZE_MAX));
  return fmt::format("{}{}{}", sign, join(parts, "\t"),
                     end.empty() ? "\n\\ No newline at end of file\n" : end);
}

std::string range(size_t start, size_t count) {
  if (count == 1) return std::to_string(start + 1);
  return fmt::format("{},{}", start + (count > 0 ? 1 : 0), count);
}

}  // namespace

std::string unified_hunks(std::string_view before, std::string_view after) {
  Side a(before);
  Side b(after);
  mark_kept(a, b);
  size_t x = 0;
  size_t y = 0;
  const auto same_ahead = [&] {
    size_t count = 0;
    while (x + count < a.lines.size() && y + count < b.lines.size() && a.is_kept[x + count] &&
           b.is_kept[y + count]) {
      ++count;
    }
    return count;
  };
  const auto ends_after = [&](size_t count) {
    return x + count == a.lines.size() && y + count == b.lines.size();
  };

  std::string text;
  for (size_t same = same_ahead(); !ends_after(same); same = same_ahead()) {
    const size_t skipped = same - std::min(same, context);
    const size_t old_start = x += skipped;
    const size_t new_start = y += skipped;
    std::string hunk;
    const auto pass = [&](size_t count) {
      for (; count > 0; --count, ++y) hunk += shown(' ', a.lines[x++]);
    };
    same -= skipped;
    do {
      pass(same);
      while (x < a.lines.size() && !a.is_kept[x]) hunk += shown('-', a.lines[x++]);
      while (y < b.lines.size() && !b.is_kept[y]) hunk += shown('+', b.lines[y++]);
      same = same_ahead();
    } while (same <= 2 * context && !ends_after(same));
    pass(std::min(same, context));
    text += fmt::format("@@ -{} +{} @@\n{}", range(old_start, x - old_start),
                        range(new_start, y - new_start), hunk);
  }
  return text;
}

}  // namespace airlock::cli
