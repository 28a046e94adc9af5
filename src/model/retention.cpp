#include "model/retention.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace airlock {
namespace {

using std::chrono::floor;

// Asked of each checkpoint in turn, newest first.
class Sieve {
 public:
  explicit Sieve(WallTime now) : now_(now) {}

  bool keeps(const Checkpoint& each) {
    if (each.cause != Cause::scheduled) return ++automatic_[each.cause] <= newest_automatic_kept;
    const auto age = now_ - each.taken_at;
    const bool recent = ++scheduled_[each.contents] <= newest_scheduled_kept;
    const bool last_of_hour =
        hours_.emplace(each.contents, floor<std::chrono::hours>(each.taken_at)).second;
    const bool last_of_day =
        days_.emplace(each.contents, floor<std::chrono::days>(each.taken_at)).second;
    return recent || (last_of_hour && age < hourly_kept_for) ||
           (last_of_day && age < daily_kept_for);
  }

 private:
  WallTime now_;
  std::map<Cause, size_t> automatic_;
  std::map<Contents, size_t> scheduled_;
  std::set<std::pair<Contents, WallTime>> hours_;
  std::set<std::pair<Contents, WallTime>> days_;
};

}  // namespace

WallTime next_turn(const SandboxId& sandbox, WallTime after, std::chrono::milliseconds period) {
  const auto place = static_cast<int64_t>(std::hash<std::string>()(sandbox.str()) % period.count());
  const int64_t earliest = unix_ms(after + period / 2);
  return from_unix_ms(earliest + period.count() - (earliest - place) % period.count());
}

std::vector<CheckpointId> thin_out(const std::vector<Checkpoint>& history,
                                   const std::optional<CheckpointId>& head, uint64_t budget,
                                   WallTime now) {
  const auto newest_uploaded = std::ranges::find_if(
      history, [](const Checkpoint& each) { return each.uploaded_at.has_value(); });
  Sieve sieve(now);
  std::vector<CheckpointId> dropped;
  std::vector<const Checkpoint*> spare;
  uint64_t bytes = 0;
  for (auto each = history.begin(); each != history.end(); ++each) {
    const bool needed = each->cause == Cause::manual || each->id == head ||
                        each == history.begin() || each == newest_uploaded;
    if (!sieve.keeps(*each) && !needed) {
      dropped.push_back(each->id);
      continue;
    }
    bytes += each->added_bytes;
    if (!needed) spare.push_back(&*each);
  }
  for (const Checkpoint* oldest : std::views::reverse(spare)) {
    if (bytes <= budget) break;
    bytes -= oldest->added_bytes;
    dropped.push_back(oldest->id);
  }
  return dropped;
}

}  // namespace airlock
