#include "control/control.h"

#include "base/on_exit.h"
#include "control/desk.h"
#include "control/parts.h"
#include "control/patrol.h"
#include "control/secrets/lender.h"
#include "control/secrets/lockdown.h"
#include "database/sandboxes.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

std::unique_ptr<Parts> make_parts(const Executor& executor,
                                  const std::shared_ptr<database::Database>& database, Fleet& fleet,
                                  const Options& options,
                                  const std::shared_ptr<vault::Keyring>& keyring) {
  const auto& replica = options.replica;
  const auto claims = std::make_shared<Claims>(executor, database,
                                               replica ? std::optional(replica->id) : std::nullopt);
  const auto captures = std::make_shared<Captures>(executor, database, fleet, claims, options);
  const auto decisions = std::make_shared<Decisions>(database, fleet);
  const auto steps = std::make_shared<Steps>(database, fleet, captures, decisions, options.now);
  return std::make_unique<Parts>(Parts{
      database, fleet, Placer(database, fleet), claims, options, captures, decisions, steps,
      std::make_shared<Reconciler>(executor, claims, steps, options), keyring,
      replica ? uploads_in_store(*replica, keyring) : uploads_in_folder(options.uploads_folder)});
}

}  // namespace

Task<Result<std::shared_ptr<Control>>> Control::open(std::shared_ptr<database::Database> database,
                                                     Fleet& fleet, Options options) {
  const Executor executor = co_await this_executor;
  auto control = std::make_shared<Control>(executor, database, fleet, options);
  CO_TRY(co_await control->keyring_->follow_projects());
  // From now, and not from start(): the node may take longer to boot than a key lasts.
  spawn(executor, vault::Keyring::keep_fresh(control->keyring_, options.tick));
  co_return control;
}

Control::Control(const Executor& executor, const std::shared_ptr<database::Database>& database,
                 Fleet& fleet, const Options& options)
    : keyring_(std::make_shared<vault::Keyring>(
          database,
          vault::KeyringOptions{options.key_file, options.key_services, options.key_lifetime,
                                options.now, options.replica.has_value()})),
      parts_(make_parts(executor, database, fleet, options, keyring_)),
      networks_(std::make_shared<Networks>(database, fleet, parts_->decisions, options)),
      lender_(std::make_shared<Lender>(database, options.now)),
      lockdown_(std::make_unique<Lockdown>(*parts_, *networks_, jobs_,
                                           [this] { patrol_->notice_uploads(std::nullopt); })),
      accounts_(database, keyring_, options.now),
      sizes_(*parts_, jobs_),
      builds_(*parts_, jobs_),
      templates_(*parts_, jobs_),
      sandboxes_(*parts_, sizes_),
      checkpoints_(*parts_),
      secrets_(database, networks_, options.now),
      companions_(*parts_, sizes_),
      keys_(*parts_),
      nodes_(database, options.now),
      patrol_(std::make_unique<Patrol>(*parts_, *networks_, *lockdown_, builds_)) {
  parts_->captures->changed = [this](const NodeId& node) { patrol_->notice_uploads(node); };
}

Control::~Control() = default;

Task<Result<void>> Control::start() { return patrol_->start(); }

Task<Result<void>> Control::pause_all() {
  parts_->closed = true;
  co_await jobs_.interrupt(std::nullopt);
  OnExit reopen([this] { parts_->closed = false; });
  auto result = co_await parts_->pause_each(&database::list_unended, "the server was stopped");
  if (result) reopen.dismiss();
  co_return result;
}

Task<void> Control::shutdown() {
  parts_->closed = true;
  co_await jobs_.interrupt(std::nullopt);
  co_await patrol_->stop();
  co_await lockdown_->stop();
  co_await parts_->reconciler->stop();
  co_await parts_->captures->stop();
  co_await parts_->claims->stop();
  // In a cluster, the node's next steward takes them.
  if (!parts_->options.replica)
    std::ignore = co_await parts_->decisions->store(local_node(), std::nullopt);
}

std::unique_ptr<Desk> Control::desk_for(NodeId node) {
  return std::make_unique<Desk>(*parts_, lender_, std::move(node));
}

}  // namespace airlock::control
