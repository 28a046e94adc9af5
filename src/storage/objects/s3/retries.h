#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "base/units.h"

namespace airlock::storage::s3 {

struct Retries {
  int attempts = 7;
  Duration give_up_after = 60s;  // No attempt begins later than this.
  Duration first_pause = 100ms;
  Duration longest_pause = 10s;
  Duration answer_time = 20s;
  uint64_t slowest_bytes_per_second = 128 * KiB;

  // The pause doubles with each failure. `chance`, from 0 to 1, takes up to half of it off, so that
  // calls which failed together do not come back together.
  Duration pause_after(int failures, double chance, Duration asked_for) const {
    const auto full = std::min(first_pause * (1 << std::min(failures - 1, 20)), longest_pause);
    return std::max(std::chrono::duration_cast<Duration>(full * (1 - chance / 2)),
                    std::min(asked_for, longest_pause));
  }

  Duration time_to_move(uint64_t bytes) const {
    return answer_time + std::chrono::seconds(std::min(bytes, GiB) / slowest_bytes_per_second);
  }
};

}  // namespace airlock::storage::s3
