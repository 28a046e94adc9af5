#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/condition.h"
#include "channel/client.h"
#include "channel/guest.pb.h"
#include "node/egress/gateway_keeper.h"
#include "node/host.h"
#include "storage/records.h"

namespace airlock::node {

// One VM on this node: its folder, its VMM, its gateway and the channel to its guest. Once
// launch() or adopt() has been called, well or not, only destroy() or set_aside() ends it.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  Instance(Host host, vmm::Machine machine)
      : host_(std::move(host)),
        machine_(std::move(machine)),
        gateway_(std::make_shared<GatewayKeeper>(host_, machine_.id)) {}

  const vmm::Machine& machine() const { return machine_; }

  // Starts the VMM on a reflink of `disk`.
  Task<Result<void>> launch(std::string disk);

  // A VMM that has ended is no error: death() then says so.
  Task<Result<void>> adopt();

  // Waits for the guest, then sets its clock, reseeds it and gives it the identity, if any.
  Task<Result<void>> activate(std::optional<pb::Identity> identity, Deadline deadline);

  // Records whose VM this is. Until then, a restarted server destroys it.
  Task<Result<void>> assign(storage::Tenant tenant);

  Result<std::unique_ptr<channel::Stream>> open();
  vmm::Vm& vm() { return *vm_; }
  const std::shared_ptr<GatewayKeeper>& gateway() const { return gateway_; }

  // Why the VM ended, if it did so by itself; and whom to tell when it does.
  const std::optional<std::string>& death() const { return death_; }
  void on_death(std::function<void()> tell) { tell_of_death_ = std::move(tell); }

  // Fails every call to the guest at once, and any to come. The VM runs on.
  void hang_up(std::string reason);

  Task<Result<void>> destroy();

  // Ends the VM, and gives the place where its disk is kept.
  Task<Result<std::string>> set_aside();

 private:
  void attach(const Executor& executor, std::shared_ptr<vmm::Vm> vm);
  static Task<void> watch(std::shared_ptr<Instance> self);
  static Task<void> sync_record(std::shared_ptr<Instance> self);
  Task<Result<void>> send_activation(std::optional<pb::Identity> identity);
  Task<Result<void>> end_vmm();

  Host host_;
  vmm::Machine machine_;
  std::shared_ptr<vmm::Vm> vm_;
  std::shared_ptr<GatewayKeeper> gateway_;
  std::unique_ptr<channel::Client> channel_;
  std::optional<std::string> hung_up_;
  std::optional<std::string> death_;
  std::function<void()> tell_of_death_;
  Mutex folder_;
};

// A call with one request and one reply of the kind `done`.
Task<Result<void>> call(Instance& instance, pb::Request request);

// Runs a line in a login shell, as an SDK does, and drops its output. It must exit with 0.
enum class Terminal { without, with };
Task<Result<void>> run_line(Instance& instance, std::string user, std::string line,
                            Terminal terminal);

}  // namespace airlock::node
