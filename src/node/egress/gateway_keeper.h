#pragma once

#include <memory>
#include <optional>

#include "base/condition.h"
#include "gateway/pace.h"
#include "node/host.h"
#include "node/service.h"

namespace airlock::gateway {
class Wire;
}

namespace airlock::node {

// Keeps one VM's gateway running and told of its rights, and takes nothing that it says on trust.
// When this server ends the gateway runs on, to be adopted again.
class GatewayKeeper : public std::enable_shared_from_this<GatewayKeeper> {
 public:
  enum class Start { fresh, adopt };

  GatewayKeeper(Host host, VmId vm) : host_(std::move(host)), vm_(std::move(vm)) {}

  // Once the VMM has been started. It returns at once.
  void start(const Executor& executor, Start how);

  // Whose decisions it logs. enforce() says so too.
  void assign(SandboxId sandbox) { sandbox_ = std::move(sandbox); }

  // Waits for the first gateway to answer, or gives the reason why it does not.
  Task<Result<void>> ready();

  // Returns once no process holds earlier rights: a gateway that does not acknowledge these within
  // a second is replaced. An earlier revision than the last is passed over.
  Task<Result<void>> enforce(SandboxId sandbox, egress::Rights rights);
  uint64_t rights_revision() const { return rights_ ? rights_->revision : 0; }

  void notice_lease() { changed_.notify_all(); }

  // Has it report what it has decided up to now.
  Task<void> gather_decisions(Deadline deadline);

  // Starts no other. The process ends with its VMM's jail.
  Task<void> stop();

 private:
  static Task<void> keep(std::shared_ptr<GatewayKeeper> self, Start how);
  Task<Result<void>> run_one(Start how);
  Task<Result<void>> converse();
  Task<Result<void>> speak(gateway::Wire& wire);
  using WirePtr = std::shared_ptr<gateway::Wire>;
  Task<Result<void>> listen(WirePtr wire);
  Task<Result<void>> take(const WirePtr& wire, const json::object& message);
  static Task<void> lend(std::shared_ptr<GatewayKeeper> self, WirePtr wire, int64_t loan,
                         egress::SecretRequest request);
  Task<void> until_unwanted();

  Host host_;
  VmId vm_;
  std::optional<SandboxId> sandbox_;
  std::optional<egress::Rights> rights_;

  // Each wish gets the next serial. A gateway answers in order, with the serial that it was sent.
  int64_t wished_ = 1;
  int64_t rights_wished_ = 0;
  int64_t done_ = 0;

  bool may_hold_rights_ = false;  // Of the process that there is now.
  bool replace_ = false;
  bool keeping_ = false;
  bool stopped_ = false;
  size_t open_loans_ = 0;
  gateway::Pace refusals_{10, 5s};  // Each is a line in a log that is never shortened.
  std::optional<Error> failure_;
  Condition changed_;
};

}  // namespace airlock::node
