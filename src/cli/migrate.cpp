#include "cli/migrate.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/output.h"
#include "cli/settings_file.h"
#include "database/copy.h"
#include "database/postgres.h"
#include "database/sqlite.h"
#include "storage/objects/open.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {
namespace {

using storage::ObjectStore;
using storage::StoredObject;
using Objects = std::map<std::string, StoredObject>;

constexpr size_t max_object_bytes = 256 * MiB;
constexpr Duration between_reports = 5s;

Task<Result<Objects>> list_all(ObjectStore& store) {
  Objects all;
  for (std::string after;;) {
    CO_TRY_LET(page, co_await store.list("", after));
    for (const StoredObject& object : page.objects) all.emplace(object.key, object);
    if (!page.more || page.objects.empty()) co_return all;
    after = page.objects.back().key;
  }
}

// A server that ran since an earlier try may have written the object again.
bool has_copy(const Objects& copies, const StoredObject& object) {
  const auto copy = copies.find(object.key);
  return copy != copies.end() && copy->second.size == object.size &&
         copy->second.written_at >= object.written_at;
}

class ObjectCopy {
 public:
  ObjectCopy(std::shared_ptr<ObjectStore> from, std::shared_ptr<ObjectStore> to)
      : from_(std::move(from)), to_(std::move(to)) {}

  // Gives all that the target has afterwards.
  Task<Result<Objects>> run() {
    CO_TRY_LET(originals, co_await list_all(*from_));
    CO_TRY_LET(earlier, co_await list_all(*to_));
    for (const auto& [key, object] : originals) {
      if (!has_copy(earlier, object)) waiting_.push_back(key);
    }
    co_await both(both(work(), work()), both(work(), work()));
    CO_TRY(outcome_);

    CO_TRY_LET(copies, co_await list_all(*to_));
    for (const auto& [key, object] : originals) {
      if (copies.contains(key) && copies.at(key).size == object.size) continue;
      co_return fail(Code::internal, "the object {} has not arrived whole", key);
    }
    tell(fmt::format("copied {} objects ({}); {} were there already", copied_, human_size(bytes_),
                     originals.size() - copied_));
    co_return std::move(copies);
  }

 private:
  Task<void> work() {
    while (outcome_ && !waiting_.empty()) {
      std::string key = std::move(waiting_.back());
      waiting_.pop_back();
      if (const auto copied = co_await copy(std::move(key)); !copied) outcome_ = copied;
    }
  }

  Task<Result<void>> copy(std::string key) {
    CO_TRY_LET(bytes, co_await from_->get(key, max_object_bytes));
    bytes_ += bytes.size();
    CO_TRY(co_await to_->put(key, std::move(bytes)));
    ++copied_;
    if (steady_now() > next_report_) {
      next_report_ = deadline_in(between_reports);
      tell(fmt::format("{} objects copied, and {} to go", copied_, waiting_.size()));
    }
    co_return ok();
  }

  std::shared_ptr<ObjectStore> from_, to_;
  std::vector<std::string> waiting_;
  size_t copied_ = 0;
  uint64_t bytes_ = 0;
  Deadline next_report_ = deadline_in(between_reports);
  Result<void> outcome_;
};

Result<Settings> settings_of_target(const Layout& layout, const ServeOptions& options) {
  TRY_LET(settings, gather_settings(layout, options));
  if (!database::is_postgres_url(settings.database) || settings.object_store.empty()) {
    return fail(Code::invalid_argument,
                "the settings must say where to: database = \"postgresql://...\" (or the variable "
                "AIRLOCK_DATABASE) and object_store = \"s3://...\"");
  }
  return std::move(settings);
}

// The data directory's own settings may have been changed to the target's already.
Result<Settings> settings_of_source(const Layout& layout, const Settings& target,
                                    const std::optional<std::string>& objects_from) {
  if (objects_from) return Settings{.object_store = *objects_from};
  if (!exists(layout.settings())) return Settings();
  TRY_LET(own, load_settings(layout.settings()));
  return own.object_store == target.object_store ? Settings() : own;
}

Result<void> check_complete(const std::vector<std::string>& needed, const Objects& copies,
                            bool source_was_named) {
  const auto lacking =
      std::ranges::count_if(needed, [&](const auto& key) { return !copies.contains(key); });
  if (lacking == 0) return ok();
  const auto news = fmt::format("{} of the {} objects that checkpoints need are in neither store",
                                lacking, needed.size());
  if (!source_was_named) {
    return fail(Code::not_found, "{}: name the one that this server used with --objects-from",
                news);
  }
  tell(news);
  return ok();
}

// With a node's id, the server no longer starts on SQLite. So the id is there whenever the rows may
// be in PostgreSQL.
Result<int64_t> hand_over(const Layout& layout, database::Connection& sqlite,
                          database::Connection& postgres) {
  const bool had_id = exists(layout.node_id());
  TRY(replace_file(layout.node_id(), "local\n", 0600, Durability::survives_power_loss));
  auto rows = database::copy_database(sqlite, postgres);
  if (rows) return rows;
  if (postgres.setback() == database::Setback::outage) {
    rows.error().message += "; run this again: if it finds rows there, then all have arrived";
  } else if (!had_id) {
    TRY(remove_tree(layout.node_id()));
  }
  return rows;
}

std::string next_steps(const Layout& layout, int64_t only_in_pool) {
  std::string text = fmt::format(
      "Nothing was deleted from {}. Next:\n"
      "- Give every control replica this machine's key file ({}, unless kms.key_file names "
      "another) as its kms.key_file. Nothing can be decrypted without it.\n"
      "- Start this machine again with the new settings: as before, or with `--role node` and a "
      "[cluster] section. It no longer starts with the old ones.\n",
      layout.root, layout.key_file());
  if (only_in_pool > 0) {
    text += fmt::format(
        "- Keep its disk: the newest checkpoints of some sandboxes ({}) are not uploaded.\n",
        only_in_pool);
  }
  return text;
}

}  // namespace

Result<void> migrate(const Layout& layout, const ServeOptions& options,
                     const std::optional<std::string>& objects_from) {
  if (geteuid() != 0) {
    return fail(Code::forbidden,
                "`airlock migrate` needs root to read the data directory: run it with sudo -E");
  }
  umask(022);
  TRY(supervisor::check_trusted(layout));
  if (!exists(layout.server_lock()) || !exists(layout.database())) {
    return fail(Code::not_found, "{} has no database: name the data directory with --data-dir",
                layout.root);
  }
  TRY_LET(target, settings_of_target(layout, options));
  TRY_LET(source, settings_of_source(layout, target, objects_from));
  set_timeout_scale(target.timeout_scale);
  const auto lock = supervisor::lock_as_server(layout);
  if (!lock) return wrap(lock.error(), "run `airlock stop` first");
  TRY_LET(old_store, storage::open_object_store(source, layout));
  TRY_LET(new_store, storage::open_object_store(target, layout));
  // The files are the service's, and those that are made here must be too.
  TRY_LET(account, supervisor::find_or_add_account());
  TRY(supervisor::become(account, layout));

  const auto of_target = [&](const Error& cause) {
    return wrap(cause, "the database {}", database::without_secrets(target.database)).value();
  };
  TRY_LET(postgres, database::open_postgres(target.database).map_error(of_target));
  TRY(database::check_unused(*postgres).map_error(of_target));
  TRY_LET(sqlite, database::open_sqlite(layout.database()));
  TRY_LET(holdings, database::read_holdings(*sqlite));
  if (!holdings.has_authority) {
    return fail(
        Code::conflict,
        "start and stop this release's server on {} once, so that it stores what replicas need",
        layout.root);
  }

  // The rows go last, as all before them can be done again.
  ObjectCopy objects(std::move(old_store), std::move(new_store));
  TRY_LET(copies, run_loop(objects.run()));
  TRY(check_complete(holdings.objects, copies, objects_from.has_value()));
  TRY_LET(rows, hand_over(layout, *sqlite, *postgres).map_error(of_target));
  tell(fmt::format("copied {} rows to {}", rows, database::without_secrets(target.database)));
  TRY(print(next_steps(layout, holdings.only_in_pool)));
  return ok();
}

}  // namespace airlock::cli
