#include "channel/client.h"

#include <algorithm>

#include "channel/endpoint.h"

namespace airlock::channel {
namespace {

constexpr Duration dial_limit = 10s;
constexpr Duration greeting_limit = 30s;
constexpr Duration shortest_pause = 1ms;
constexpr Duration longest_pause = 200ms;

// Only a connection that lasted this long resets the pause, so that a guest gains nothing by
// greeting and hanging up.
constexpr Duration sound_connection = 1s;

Task<void> until_closed(Endpoint& endpoint) {
  while (!endpoint.closed()) co_await endpoint.changed().wait();
}

Task<void> until_greeting_is_overdue(Endpoint& endpoint) {
  const Deadline deadline = patient_deadline(greeting_limit);
  while (!endpoint.session().in_step()) {
    if (!co_await endpoint.changed().wait_until(deadline)) co_return;
  }
  co_await until_closed(endpoint);
}

Task<void> keep_connected(Endpoint& endpoint, const Dial& dial) {
  for (Duration pause = shortest_pause; !endpoint.closed();) {
    if (auto connection = co_await with_deadline(dial(), patient_deadline(dial_limit), "")) {
      const Deadline sound = deadline_in(sound_connection);
      endpoint.begin_connection();
      // However it ends, the remedy is the same, and calls that it cuts are told why.
      co_await unless(until_greeting_is_overdue(endpoint), endpoint.carry(std::move(*connection)));
      if (steady_now() >= sound) pause = shortest_pause;
    }
    co_await sleep_for(pause);
    pause = std::min(2 * pause, longest_pause);
  }
}

Task<void> run(std::shared_ptr<Endpoint> endpoint, Dial dial) {
  co_await race(keep_connected(*endpoint, dial), until_closed(*endpoint));
}

Task<Result<uint32_t>> wait_for_version(std::shared_ptr<Endpoint> endpoint) {
  while (!endpoint->closed()) {
    if (const auto version = endpoint->session().peer_version()) co_return *version;
    co_await endpoint->changed().wait();
  }
  co_return Failure(*endpoint->closed());
}

class DiallingClient final : public Client {
 public:
  DiallingClient(const Executor& executor, Dial dial) {
    spawn(executor, run(endpoint_, std::move(dial)));
  }
  ~DiallingClient() override { endpoint_->close({Code::gone, "the channel was closed"}); }

  Task<Result<uint32_t>> greeted() override { return wait_for_version(endpoint_); }
  Result<std::unique_ptr<Stream>> open() override { return endpoint_->open(); }
  void close(std::string reason) override { endpoint_->close({Code::gone, std::move(reason)}); }

 private:
  std::shared_ptr<Endpoint> endpoint_ = std::make_shared<Endpoint>(Role::host);
};

}  // namespace

std::unique_ptr<Client> Client::start(const Executor& executor, Dial dial) {
  return std::make_unique<DiallingClient>(executor, std::move(dial));
}

}  // namespace airlock::channel
