#pragma once

#include <memory>
#include <string>

#include "control/accounts.h"
#include "control/build/builds.h"
#include "control/build/sizes.h"
#include "control/checkpoints.h"
#include "control/networks.h"
#include "control/options.h"
#include "control/sandboxes.h"
#include "control/secrets/companions.h"
#include "control/secrets/keys.h"
#include "control/secrets/secrets.h"
#include "control/templates.h"
#include "node/service.h"

// The control plane. It is wired in this order, all on one event loop:
//
//   control = Control::open(layout.database(), node)  // Calls nothing of the node yet.
//   ...give *control to the node as its Listener, and let the node adopt its VMs...
//   keys = control->accounts().bootstrap(the keys of access.json, or {})  // Then write the file.
//   control->start()
//   ...serve the API from its accounts(), sandboxes() and so on...
//   control->pause_all() // Only for `airlock stop`.
//   control->shutdown()  // Always. The node must live until this has returned.
namespace airlock::control {

class Archive;
class Lender;
class Lockdown;
class Patrol;

class Control final : public node::Listener {
 public:
  // Makes the database, whose folder must exist, or brings its schema up to date.
  static Task<Result<std::shared_ptr<Control>>> open(std::string database_path, node::Service& node,
                                                     Options options = {});
  Control(const Executor& executor, const std::shared_ptr<database::Database>& database,
          node::Service& node, const Options& options);
  ~Control() override;

  // Reconciles whatever an earlier process left, then keeps doing so and runs deadlines. By now the
  // node's list() must be complete: a sandbox that it lacks has lost its disk.
  Task<Result<void>> start();

  // Returns once every sandbox is paused, to wake on its next access, and every build has
  // been ended. None starts from then on,
  // unless this has failed.
  Task<Result<void>> pause_all();

  // Stops the background work, and waits for the steps that are under way. Sandboxes run on.
  Task<void> shutdown();

  Accounts& accounts() { return accounts_; }
  Builds& builds() { return builds_; }
  Checkpoints& checkpoints() { return checkpoints_; }
  Companions& companions() { return companions_; }
  Keys& keys() { return keys_; }
  Networks& networks() { return *networks_; }
  Sandboxes& sandboxes() { return sandboxes_; }
  Secrets& secrets() { return secrets_; }
  Templates& templates() { return templates_; }

  // Returns at once; the sandbox is recovered, or ended, in the background.
  Task<void> sandbox_died(node::HeldSandbox sandbox) override;
  Task<egress::SecretAnswer> lend_secrets(SandboxId id, egress::SecretRequest request) override;
  Task<Result<std::vector<RuntimeId>>> runtimes_in_use() override;
  node::Catalogue& catalogue() override;

 private:
  std::shared_ptr<vault::Keyring> keyring_;
  std::shared_ptr<Archive> archive_;
  std::unique_ptr<Parts> parts_;
  std::shared_ptr<Networks> networks_;
  std::shared_ptr<Lender> lender_;
  Jobs jobs_;
  std::unique_ptr<Lockdown> lockdown_;
  std::shared_ptr<Patrol> patrol_;
  Accounts accounts_;
  Sizes sizes_;
  Builds builds_;
  Templates templates_;
  Sandboxes sandboxes_;
  Checkpoints checkpoints_;
  Secrets secrets_;
  Companions companions_;
  Keys keys_;
};

}  // namespace airlock::control
