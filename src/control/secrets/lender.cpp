#include "control/secrets/lender.h"

#include "base/log.h"
#include "vault/uses.h"

namespace airlock::control {
namespace {

using egress::SecretAnswer;

// The log is never cut, so a sandbox is slowed down to 200 uses or 10 refusals a second, once it
// has spent a burst.
constexpr Duration cost_of_use = 5ms;
constexpr Duration cost_of_refusal = 100ms;
constexpr Duration burst = 10s;

}  // namespace

Task<SecretAnswer> Lender::lend(std::shared_ptr<Lender> self, SandboxId id,
                                egress::SecretRequest request) {
  // Before the write, so that no value waits while its secret might be revoked.
  if (const Deadline turn = self->charge(id, cost_of_use); turn > steady_now()) {
    co_await sleep_until(turn);
  }
  const auto asking = std::make_shared<Asking>(Asking{id, std::move(request)});
  self->waiting_.push_back(asking);
  const auto turn = co_await self->writing_.lock();
  if (!asking->answer) co_await self->answer_waiting();
  if (asking->answer->refusal || !asking->request.secure)
    self->charge(id, cost_of_refusal - cost_of_use);
  co_return std::move(*asking->answer);
}

// Gives the time from which the sandbox is within its pace.
Deadline Lender::charge(const SandboxId& id, Duration cost) {
  const Deadline now = steady_now();
  if (!paid_until_.contains(id)) {
    std::erase_if(paid_until_, [&](const auto& entry) { return entry.second < now; });
  }
  Deadline& paid_until = paid_until_[id];
  paid_until = std::max(paid_until, now) + cost;
  return paid_until - burst;
}

Task<void> Lender::answer_waiting() {
  const auto batch = std::exchange(waiting_, {});
  auto answers = co_await database_->write(
      [&, now = now_()](database::Connection& db) -> Result<std::vector<SecretAnswer>> {
        std::vector<SecretAnswer> all;
        for (const auto& asking : batch) {
          TRY_LET(answer, vault::lend(db, asking->sandbox, asking->request, now));
          all.push_back(std::move(answer));
        }
        return all;
      });
  if (!answers) log::error("log the use of a secret: {}", answers.error().message);
  for (size_t at = 0; at < batch.size(); ++at) {
    batch[at]->answer = answers ? std::move((*answers)[at])
                                : egress::secrets_unavailable("their use cannot be logged");
  }
}

}  // namespace airlock::control
