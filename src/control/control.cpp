#include "control/control.h"

#include "control/patrol.h"
#include "control/reconciler.h"

namespace airlock::control {

Task<Result<std::shared_ptr<Control>>> Control::open(std::string database_path, node::Service& node,
                                                     Options options) {
  CO_TRY_LET(database, co_await database::Database::open(std::move(database_path)));
  const Executor executor = co_await this_executor;
  co_return std::make_shared<Control>(executor, database, node, options);
}

Control::Control(const Executor& executor, const std::shared_ptr<database::Database>& database,
                 node::Service& node, const Options& options)
    : reconciler_(std::make_shared<Reconciler>(executor, database, node, options)),
      networks_(std::make_shared<Networks>(database, node, options)),
      patrol_(std::make_shared<Patrol>(database, reconciler_, networks_, node, options)),
      accounts_(database, options.now),
      sandboxes_(database, reconciler_, node, options.now) {}

Task<Result<void>> Control::start() { return patrol_->start(); }

Task<Result<void>> Control::end_all() { return sandboxes_.end_all(); }

Task<void> Control::shutdown() {
  sandboxes_.closed_ = true;
  co_await patrol_->stop();
  co_await reconciler_->stop();
  std::ignore = co_await networks_->store_decisions(std::nullopt);
}

Task<void> Control::sandbox_died(node::HeldSandbox sandbox) {
  if (!sandbox.death) sandbox.death = "the node gave no reason";
  reconciler_->notice(sandbox.id, findings_of(sandbox));
  co_return;
}

}  // namespace airlock::control
