#pragma once

#include <memory>
#include <string>

#include "control/accounts.h"
#include "control/build/builds.h"
#include "control/build/sizes.h"
#include "control/checkpoints.h"
#include "control/networks.h"
#include "control/nodes.h"
#include "control/options.h"
#include "control/sandboxes.h"
#include "control/secrets/companions.h"
#include "control/secrets/keys.h"
#include "control/secrets/secrets.h"
#include "control/templates.h"
#include "node/service.h"

// The control plane. It is wired in this order, all on one event loop:
//
//   control = Control::open(database, fleet)  // Calls nothing of the nodes yet.
//   ...give the node a desk_for() it as its Listener, and let the node adopt its VMs...
//   keys = control->accounts().bootstrap(the keys of access.json, or {})  // Then write the file.
//   control->start()
//   ...serve the API from its accounts(), sandboxes() and so on...
//   control->pause_all() // Only for `airlock stop`.
//   control->shutdown()  // Always. The node must live until this has returned.
namespace airlock::control {

class Desk;
class Fleet;
class Lender;
class Lockdown;
class Patrol;

class Control {
 public:
  static Task<Result<std::shared_ptr<Control>>> open(std::shared_ptr<database::Database> database,
                                                     Fleet& fleet, Options options = {});

  Control(const Executor& executor, const std::shared_ptr<database::Database>& database,
          Fleet& fleet, const Options& options);
  ~Control();

  // Reconciles whatever an earlier process left, then keeps doing so and runs deadlines. By now a
  // single machine's list() must be complete: a sandbox that it lacks has lost its disk.
  Task<Result<void>> start();

  // Returns once every sandbox is paused, to wake on its next access, and every build has been
  // ended. None starts from then on, unless this has failed.
  Task<Result<void>> pause_all();

  // Stops the background work, and waits for the steps that are under way. Sandboxes run on.
  Task<void> shutdown();

  Accounts& accounts() { return accounts_; }
  Builds& builds() { return builds_; }
  Checkpoints& checkpoints() { return checkpoints_; }
  Companions& companions() { return companions_; }
  Keys& keys() { return keys_; }
  Networks& networks() { return *networks_; }
  Nodes& nodes() { return nodes_; }
  Sandboxes& sandboxes() { return sandboxes_; }
  Secrets& secrets() { return secrets_; }
  Templates& templates() { return templates_; }

  // It must not outlive this.
  std::unique_ptr<Desk> desk_for(NodeId node);
  Patrol& patrol() { return *patrol_; }
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<vault::Keyring> keyring_;

  std::unique_ptr<Parts> parts_;
  std::shared_ptr<Networks> networks_;
  std::shared_ptr<Lender> lender_;
  Jobs jobs_;
  std::unique_ptr<Lockdown> lockdown_;

  Accounts accounts_;
  Sizes sizes_;
  Builds builds_;
  Templates templates_;
  Sandboxes sandboxes_;
  Checkpoints checkpoints_;
  Secrets secrets_;
  Companions companions_;
  Keys keys_;
  Nodes nodes_;
  std::unique_ptr<Patrol> patrol_;
};

}  // namespace airlock::control
