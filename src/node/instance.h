#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/condition.h"
#include "channel/client.h"
#include "channel/guest.pb.h"
#include "model/templates/setup.h"
#include "node/activity.h"
#include "node/egress/gateway_keeper.h"
#include "node/host.h"
#include "storage/records.h"

namespace airlock::node {

// What a VM's files are made from.
struct Source {
  std::string disk;  // Empty: one with nothing on it.
  std::optional<std::string> names;
  std::optional<CheckpointId> checkpoint;
  std::optional<CheckpointId> root;  // As in a storage::Manifest.
  Shelf::Hold hold;                  // On the checkpoint, for as long as the VMM maps it.
};

Source template_source(const Layout& layout, const CheckpointId& checkpoint);

// One VM on this node: its folder, its VMM, its gateway and the channel to its guest. Once
// launch() or adopt() has been called, well or not, only destroy() or set_aside() ends it.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  Instance(Host host, vmm::Machine machine)
      : host_(std::move(host)),
        machine_(std::move(machine)),
        gateway_(std::make_shared<GatewayKeeper>(host_, machine_.id)) {}

  const vmm::Machine& machine() const { return machine_; }

  const Source& source() const { return source_; }

  Task<Result<void>> launch(Source source);

  // A VMM that has ended is no error: death() then says so.
  Task<Result<void>> adopt(const storage::VmRecord& record);

  // Waits for the guest, then sets its clock, reseeds it and gives it the identity, if any.
  Task<Result<void>> activate(std::optional<pb::Identity> identity, Deadline deadline);

  // Records whose VM this is. Until then, a restarted server destroys it.
  Task<Result<void>> assign(storage::Tenant tenant);

  // Waits until that record would survive a loss of power, without which no write of the guest's
  // would.
  Task<Result<void>> until_recorded();

  Result<std::unique_ptr<channel::Stream>> open();
  Activity& activity() { return *activity_; }
  vmm::Vm& vm() { return *vm_; }
  const std::shared_ptr<GatewayKeeper>& gateway() const { return gateway_; }

  // Why the VM ended, if it did so by itself; and whom to tell when it does.
  const std::optional<std::string>& death() const { return death_; }
  void on_death(std::function<void()> tell) { tell_of_death_ = std::move(tell); }

  void declare_dead(std::string why);

  // Fails every call to the guest at once, and any to come. The VM runs on.
  void hang_up(std::string reason);
  const std::optional<std::string>& hung_up() const { return hung_up_; }
  Task<void> until_hung_up();

  Task<Result<void>> freeze();
  Task<Result<void>> thaw();
  bool is_frozen() const { return frozen_ != nullptr; }

  // While the result lives, the VMM's work and the guest's silence are our doing.
  std::shared_ptr<void> disturb();
  Deadline last_disturbed() const { return disturbances_ > 0 ? steady_now() : last_disturbed_; }

  // Its files stay.
  Task<Result<void>> end_vmm();

  Task<Result<void>> destroy();

  // Ends the VM, and gives the place where its disk is kept.
  Task<Result<std::string>> set_aside();

 private:
  void attach(const Executor& executor, std::shared_ptr<vmm::Vm> vm);
  static Task<void> watch(std::shared_ptr<Instance> self);
  static Task<void> sync_disk(std::shared_ptr<Instance> self);
  static Task<void> sync_record(std::shared_ptr<Instance> self);
  Task<Result<void>> send_activation(std::optional<pb::Identity> identity);

  Host host_;
  vmm::Machine machine_;
  Source source_;
  std::shared_ptr<vmm::Vm> vm_;
  std::shared_ptr<GatewayKeeper> gateway_;
  std::unique_ptr<channel::Client> channel_;
  std::optional<std::string> hung_up_;
  std::optional<std::string> death_;
  std::function<void()> tell_of_death_;
  std::shared_ptr<Activity> activity_ = std::make_shared<Activity>();
  size_t disturbances_ = 0;
  Deadline last_disturbed_;
  std::shared_ptr<void> frozen_;
  bool recorded_ = false;
  Condition hanging_up_;
  Mutex folder_;
};

// A call with one request and one reply of the kind `done`.
Task<Result<void>> call(Instance& instance, pb::Request request);

// For a VM that has been launched with no origin: waits out its boot, and activates it.
Task<Result<void>> await_boot(Instance& instance, std::optional<pb::Identity> identity);

// Has the guest's programs trust the authority of this host's gateways.
Task<Result<void>> trust_gateways(Instance& instance, const Host& host);

// Runs a line in a login shell, as an SDK does. It must exit with 0, or the error quotes its
// output.
enum class Terminal { without, with };
Task<Result<void>> run_line(Instance& instance, std::string user, std::string line,
                            Terminal terminal);

// Returns once the start command has begun, and nobody follows it.
Task<Result<void>> begin_startup(Instance& instance, Startup startup);

}  // namespace airlock::node
