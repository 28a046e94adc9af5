#include "control/control.h"

#include "control/archive.h"
#include "control/parts.h"
#include "control/patrol.h"
#include "control/secrets/lender.h"
#include "database/checkpoints.h"

namespace airlock::control {
namespace {

std::unique_ptr<Parts> make_parts(const Executor& executor,
                                  const std::shared_ptr<database::Database>& database,
                                  node::Service& node, const Options& options,
                                  const std::shared_ptr<Archive>& archive,
                                  const std::shared_ptr<vault::Keyring>& keyring) {
  const auto captures = std::make_shared<Captures>(executor, database, node, options,
                                                   [archive] { archive->notice(); });
  const auto steps = std::make_shared<Steps>(database, node, captures, options.now);
  return std::make_unique<Parts>(
      Parts{database, node, options, captures, steps,
            std::make_shared<Reconciler>(executor, database, node, steps, options), keyring});
}

}  // namespace

Task<Result<std::shared_ptr<Control>>> Control::open(std::string database_path, node::Service& node,
                                                     Options options) {
  CO_TRY_LET(database, co_await database::Database::open(std::move(database_path)));
  const Executor executor = co_await this_executor;
  auto control = std::make_shared<Control>(executor, database, node, options);
  CO_TRY(co_await control->keyring_->follow_projects());
  // From now, and not from start(): the node may take longer to boot than a key lasts.
  spawn(executor, vault::Keyring::keep_fresh(control->keyring_, options.tick));
  co_return control;
}

Control::Control(const Executor& executor, const std::shared_ptr<database::Database>& database,
                 node::Service& node, const Options& options)
    : keyring_(std::make_shared<vault::Keyring>(
          database, vault::KeyringOptions{options.key_file, options.key_services,
                                          options.key_lifetime, options.now})),
      archive_(std::make_shared<Archive>(database, node.archive(), keyring_, options)),
      parts_(make_parts(executor, database, node, options, archive_, keyring_)),
      networks_(std::make_shared<Networks>(database, node, options)),
      lender_(std::make_shared<Lender>(database, options.now)),
      lockdown_(std::make_unique<Lockdown>(*parts_, *networks_, *archive_, jobs_)),
      patrol_(std::make_shared<Patrol>(*parts_, networks_, *lockdown_)),
      accounts_(database, keyring_, options.now),
      sizes_(*parts_, jobs_),
      builds_(*parts_, jobs_),
      templates_(*parts_, jobs_),
      sandboxes_(*parts_, sizes_),
      checkpoints_(*parts_),
      secrets_(database, networks_, options.now),
      companions_(*parts_, sizes_),
      keys_(*parts_) {}

Control::~Control() = default;

Task<Result<void>> Control::start() {
  CO_TRY(co_await parts_->captures->set_strays_aside());
  CO_TRY(co_await builds_.recover());
  archive_->start(co_await this_executor);
  co_return co_await patrol_->start();
}

Task<Result<void>> Control::pause_all() {
  parts_->closed = true;
  co_await jobs_.interrupt(std::nullopt);
  co_return co_await sandboxes_.pause_all();
}

Task<void> Control::shutdown() {
  parts_->closed = true;
  co_await jobs_.interrupt(std::nullopt);
  co_await patrol_->stop();
  co_await lockdown_->stop();
  co_await parts_->reconciler->stop();
  co_await parts_->captures->stop();
  co_await archive_->stop();
  std::ignore = co_await networks_->store_decisions(std::nullopt);
}

Task<void> Control::sandbox_died(node::HeldSandbox sandbox) {
  if (!sandbox.death) sandbox.death = "the node gave no reason";
  parts_->reconciler->notice(sandbox.id, findings_of(sandbox));
  co_return;
}

Task<egress::SecretAnswer> Control::lend_secrets(SandboxId id, egress::SecretRequest request) {
  return Lender::lend(lender_, std::move(id), std::move(request));
}

Task<Result<std::vector<RuntimeId>>> Control::runtimes_in_use() {
  return parts_->database->read(&database::list_runtimes_in_use);
}

node::Catalogue& Control::catalogue() { return *archive_; }

}  // namespace airlock::control
