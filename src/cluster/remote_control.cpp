#include "cluster/remote_control.h"

#include "base/on_exit.h"
#include "cluster/methods.h"
#include "cluster/replica_finder.h"

namespace airlock::cluster {
namespace {

constexpr Duration answering_time = 30s;

class LinkedControl final : public RemoteControl, private node::Catalogue {
 public:
  LinkedControl(net::TlsTrust trust, std::vector<std::string> addresses)
      : finder_(std::move(addresses)),
        dialer_(std::move(trust), std::string(control_name), [this] { return finder_.next(); }) {}

  Task<Result<Grant>> renew(Renewal renewal, Duration limit) override {
    auto outcome = co_await make_call(dialer_, request_for("renew", renewal), limit);
    // The replica has gone, hangs, or has lost its database. The next call dials another.
    if (!outcome || !*outcome) dialer_.hang_up();
    CO_TRY(outcome);
    CO_TRY(*outcome);
    co_return decode<Grant>(**outcome);
  }

  Task<Result<void>> confirm(SandboxId id, Epoch epoch) override {
    return result_of<void>(call_again(request_for("confirm", id, epoch)));
  }
  Task<Result<std::string>> gateway_authority() override {
    return result_of<std::string>(call_again(request_for("gateway_authority")));
  }

  Task<void> stop() override {
    stopped_ = true;
    while (calls_ > 0) {
      dialer_.hang_up();
      co_await ended_.wait_until(deadline_in(50ms));
    }
    dialer_.hang_up();
  }

  Task<void> sandbox_died(node::HeldSandbox sandbox) override {
    std::ignore = co_await call_again(request_for("sandbox_died", sandbox));
  }
  Task<egress::SecretAnswer> lend_secrets(SandboxId id, egress::SecretRequest request) override {
    auto answer =
        co_await result_of<egress::SecretAnswer>(call(request_for("lend_secrets", id, request)));
    co_return answer ? std::move(*answer) : egress::secrets_unavailable("control is out of reach");
  }
  Task<Result<std::vector<RuntimeId>>> runtimes_in_use() override {
    return result_of<std::vector<RuntimeId>>(call_again(request_for("runtimes_in_use")));
  }
  node::Catalogue& catalogue() override { return *this; }

 private:
  Task<Result<node::ArchiveAccess>> access(CheckpointId checkpoint) override {
    return result_of<node::ArchiveAccess>(call_again(request_for("access", checkpoint)));
  }
  Task<Result<bool>> is_sound(CheckpointId archive) override {
    return result_of<bool>(call(request_for("is_sound", archive)));
  }
  Task<Result<std::vector<CheckpointId>>> begin(ArchiveName archive,
                                                std::optional<CheckpointId> root,
                                                std::vector<CheckpointId> bases) override {
    return result_of<std::vector<CheckpointId>>(call(request_for("begin", archive, root, bases)));
  }
  Task<Result<std::vector<NamedChunk>>> find_chunks(CheckpointId archive,
                                                    std::vector<std::string> names) override {
    return result_of<std::vector<NamedChunk>>(call(request_for("find_chunks", archive, names)));
  }
  Task<Result<void>> announce_pack(CheckpointId archive, std::string pack) override {
    return result_of<void>(call(request_for("announce_pack", archive, pack)));
  }
  Task<Result<void>> record_pack(CheckpointId archive, std::string pack, uint64_t bytes,
                                 std::vector<NamedChunk> chunks) override {
    return result_of<void>(call(request_for("record_pack", archive, pack, bytes, chunks)));
  }
  Task<Result<void>> complete(ArchiveName archive, std::vector<std::string> packs,
                              uint64_t manifest_bytes) override {
    return result_of<void>(call(request_for("complete", archive, packs, manifest_bytes)));
  }
  Task<Result<void>> report_damage(std::string pack) override {
    return result_of<void>(call(request_for("report_damage", pack)));
  }
  Task<Result<std::vector<CheckpointId>>> list_evictable() override {
    return result_of<std::vector<CheckpointId>>(call(request_for("list_evictable")));
  }

  Task<Outcome> attempt(Message request) {
    if (stopped_) co_return fail(Code::unavailable, "the node is stopping");
    ++calls_;
    const OnExit leave([this] {
      --calls_;
      ended_.notify_all();
    });
    auto outcome = co_await make_call(dialer_, std::move(request), answering_time);
    if (outcome) co_return outcome;
    co_return fail(Code::unavailable, "the node cannot reach control: {}", outcome.error().message);
  }

  Task<Result<json::value>> call(Message request) {
    CO_TRY_LET(outcome, co_await attempt(std::move(request)));
    co_return std::move(outcome);
  }

  // For what can be repeated, so that the death of a replica fails nothing.
  Task<Result<json::value>> call_again(Message request) {
    constexpr int max_tries = 4;
    for (int tries = 1;; ++tries) {
      auto outcome = co_await attempt(request);
      if (outcome) co_return std::move(*outcome);
      if (tries == max_tries || stopped_) co_return Failure(outcome.error());
    }
  }

  ReplicaFinder finder_;
  Dialer dialer_;
  size_t calls_ = 0;
  bool stopped_ = false;
  Condition ended_;
};

}  // namespace

std::unique_ptr<RemoteControl> remote_control(net::TlsTrust trust,
                                              std::vector<std::string> addresses) {
  return std::make_unique<LinkedControl>(std::move(trust), std::move(addresses));
}

}  // namespace airlock::cluster
