#include "guest/system/activate.h"

#include <linux/random.h>
#include <sys/ioctl.h>

#include <array>
#include <ctime>

#include "base/log.h"
#include "guest/system/connections.h"

namespace airlock::guest {
namespace {

Result<void> set_clock(int64_t unix_ns) {
  constexpr int64_t second = 1'000'000'000;
  const timespec now{.tv_sec = unix_ns / second, .tv_nsec = unix_ns % second};
  if (clock_settime(CLOCK_REALTIME, &now) != 0) return fail_errno("set the clock");
  return ok();
}

Result<void> reseed(const Fd& random, const std::string& entropy) {
  struct {  // rand_pool_info, with room for its bytes.
    int bits;
    int size;
    std::array<char, 256> bytes;
  } pool{};
  pool.size = static_cast<int>(entropy.copy(pool.bytes.data(), pool.bytes.size()));
  pool.bits = pool.size * 8;
  if (ioctl(random.get(), RNDADDENTROPY, &pool) != 0 || ioctl(random.get(), RNDRESEEDCRNG) != 0) {
    return fail_errno("reseed the random generator");
  }
  return ok();
}

}  // namespace

Result<void> activate_kernel(const Fd& random, const pb::Activate& call) {
  TRY(set_clock(call.unix_ns()));
  TRY(reseed(random, call.entropy()));
  const std::string& name = call.identity().host_name();
  if (!name.empty() && sethostname(name.data(), name.size()) != 0) {
    return fail_errno("set the host name");
  }
  if (const auto reset = call.restored() ? reset_outside_connections() : ok(); !reset) {
    log::warn("{}", reset.error().message);
  }
  return ok();
}

}  // namespace airlock::guest
