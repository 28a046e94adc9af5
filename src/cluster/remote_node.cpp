#include "cluster/remote_node.h"

#include "cluster/methods.h"
#include "cluster/relay.h"

namespace airlock::cluster {
namespace {

constexpr Duration brief = 1min;
// These have deadlines on the node, and are cut when it is lost, but a hung node may never be.
constexpr Duration lengthy = 1h;
constexpr Duration for_any_size = 12h;

class LinkedNode final : public RemoteNode, private node::ArchiveService {
 public:
  LinkedNode(const NodeId& id, net::TlsTrust trust, Dialer::Locate locate)
      : id_(id),
        dialer_(std::move(trust), id.str() + std::string(node_suffix), std::move(locate)) {}

  void hang_up() override { dialer_.hang_up(); }
  Deadline last_miss() const override { return last_miss_; }

  Task<Result<void>> start(node::StartSandbox sandbox) override {
    return result_of<void>(call(request_for("start", sandbox), for_any_size));
  }
  Task<Result<node::Preparation>> prepare_template(TemplateId id, Size size) override {
    return result_of<node::Preparation>(call(request_for("prepare_template", id, size), brief));
  }
  Task<Result<void>> enforce(SandboxId id, Epoch epoch, egress::Rights rights) override {
    return result_of<void>(call(request_for("enforce", id, epoch, rights), brief));
  }
  Task<Result<std::vector<node::SandboxDecisions>>> take_decisions(
      std::optional<SandboxId> sandbox) override {
    return result_of<std::vector<node::SandboxDecisions>>(
        call(request_for("take_decisions", sandbox), brief));
  }
  Task<Result<void>> destroy(SandboxId id, Epoch epoch) override {
    return result_of<void>(call(request_for("destroy", id, epoch), brief));
  }
  Task<Result<void>> set_aside(SandboxId id, Epoch epoch) override {
    return result_of<void>(call(request_for("set_aside", id, epoch), brief));
  }
  Task<Result<std::vector<node::HeldSandbox>>> list() override {
    return result_of<std::vector<node::HeldSandbox>>(call(request_for("list"), brief));
  }
  Task<Result<node::TakenCheckpoint>> checkpoint(node::TakeCheckpoint request) override {
    return result_of<node::TakenCheckpoint>(call(request_for("checkpoint", request), lengthy));
  }
  Task<Result<void>> carry_on(SandboxId id, Epoch epoch) override {
    return result_of<void>(call(request_for("carry_on", id, epoch), brief));
  }
  Task<Result<bool>> has_changed(SandboxId id, Epoch epoch, Contents contents) override {
    return result_of<bool>(call(request_for("has_changed", id, epoch, contents), lengthy));
  }
  Task<Result<void>> prepare(SandboxId id, node::Origin origin) override {
    return result_of<void>(call(request_for("prepare", id, origin), for_any_size));
  }
  Task<Result<std::optional<int>>> percent_fetched(SandboxId id) override {
    return result_of<std::optional<int>>(call(request_for("percent_fetched", id), brief));
  }
  Task<Result<std::vector<CheckpointId>>> list_checkpoints() override {
    return result_of<std::vector<CheckpointId>>(call(request_for("list_checkpoints"), brief));
  }
  Task<Result<bool>> remove_checkpoint(CheckpointId id) override {
    return result_of<bool>(call(request_for("remove_checkpoint", id), brief));
  }
  Task<Result<void>> set_checkpoint_aside(CheckpointId id) override {
    return result_of<void>(call(request_for("set_checkpoint_aside", id), brief));
  }
  Task<Result<void>> wipe_free_space() override {
    return result_of<void>(call(request_for("wipe_free_space"), for_any_size));
  }
  Task<Result<NodeStatus>> status() override {
    return result_of<NodeStatus>(call(request_for("status"), brief));
  }
  node::ArchiveService& archive() override { return *this; }

  Task<Result<StreamPtr>> open(SandboxId id, node::Use use) override {
    auto stream = co_await dialer_.open();
    if (!stream) co_return miss(stream.error());
    const auto outcome =
        co_await with_deadline(converse(**stream, request_for("open", id, use)),
                               patient_deadline(brief), "it did not answer in time");
    if (!outcome) co_return miss(outcome.error());
    CO_TRY(*outcome);
    co_return relayed(std::move(*stream));
  }

 private:
  Task<Result<void>> upload(node::Upload job) override {
    return result_of<void>(call(request_for("upload", job), for_any_size));
  }
  Task<Result<void>> verify(CheckpointId id, node::ArchiveAccess access) override {
    return result_of<void>(call(request_for("verify", id, access), for_any_size));
  }
  Task<Result<void>> remove_object(std::string key) override {
    return result_of<void>(call(request_for("remove_object", key), lengthy));
  }

  Task<Result<json::value>> call(Message request, Duration limit) {
    auto outcome = co_await make_call(dialer_, std::move(request), limit);
    if (!outcome) co_return miss(outcome.error());
    co_return std::move(*outcome);
  }

  Failure miss(const Error& cause) {
    last_miss_ = steady_now();
    return fail(Code::unavailable, "node {} ({}){}", id_.str(), cause.message, node::out_of_reach);
  }

  NodeId id_;
  Dialer dialer_;
  Deadline last_miss_ = Deadline::min();
};

}  // namespace

std::unique_ptr<RemoteNode> remote_node(const NodeId& id, net::TlsTrust trust,
                                        Dialer::Locate locate) {
  return std::make_unique<LinkedNode>(id, std::move(trust), std::move(locate));
}

}  // namespace airlock::cluster
