#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/units.h"
#include "cli/backup/backup_file.h"
#include "cli/backup/commands.h"
#include "cli/client/output.h"
#include "cli/data_removal.h"
#include "cli/settings_file.h"
#include "database/backup.h"
#include "database/sqlite.h"
#include "storage/objects/open.h"
#include "supervisor/data_directory.h"
#include "supervisor/pool_volume.h"

namespace airlock::cli {
namespace {

using Member = BackupReader::Member;
using supervisor::Account;

constexpr uint64_t spare_in_pool = 256 * MiB;

// What is made meanwhile is the service's.
class AsService {
 public:
  explicit AsService(Account account) {
    if (setegid(account.gid) != 0 || seteuid(account.uid) != 0) {
      throw std::system_error(errno, std::generic_category(), "become the user airlock");
    }
  }
  AsService(const AsService&) = delete;
  AsService& operator=(const AsService&) = delete;
  ~AsService() {
    if (seteuid(0) != 0 || setegid(0) != 0) std::abort();
  }
};

class Unpacker {
 public:
  Unpacker(BackupReader& backup, Layout layout, Account account, Settings settings)
      : backup_(backup),
        layout_(std::move(layout)),
        account_(account),
        settings_(std::move(settings)) {}

  Task<Result<void>> run(std::optional<Member> member) {
    CO_TRY_LET(store, storage::open_object_store(settings_, layout_));
    CO_TRY(supervisor::set_up(layout_, account_, settings_.storage_max_size));
    while (member) {
      CO_TRY(member->path.starts_with(objects_folder) ? co_await put_object(*store, *member)
                                                      : put_file(*member));
      CO_TRY_LET(next, backup_.next());
      member = std::move(next);
    }
    co_return co_await drop_surplus(*store);
  }

 private:
  Task<Result<void>> put_object(storage::ObjectStore& store, const Member& member) {
    CO_TRY_LET(bytes, backup_.read_bytes(member));
    const auto key = member.path.substr(objects_folder.size());
    const AsService service(account_);
    // The backup is not yet known to be sound, so it must not replace what the store has.
    const auto there = co_await store.get_part(key, 0, 1);
    if (there) co_return ok();
    if (there.error().code != Code::not_found) co_return Failure(there.error());
    added_.insert(key);
    co_return co_await store.put(key, std::move(bytes));
  }

  Result<void> put_file(const Member& member) {
    const auto path = layout_.root + "/" + member.path;
    const bool is_pooled = path.starts_with(layout_.checkpoints() + "/");
    std::optional<AsService> service;
    if (is_pooled) TRY(make_room(member.data_bytes + spare_in_pool));
    if (is_pooled || parent_of(path) == layout_.state()) {
      service.emplace(account_);
    } else if (!path.starts_with(layout_.runtimes() + "/")) {
      return fail(Code::invalid_argument, "the backup is damaged: \"{}\" does not belong in it",
                  printable(member.path));
    }
    std::error_code error;
    std::filesystem::create_directories(parent_of(path), error);
    if (error) return wrap(error_from_errno(error.value()), "make {}", parent_of(path));
    TRY_LET(file, open_file(path, O_WRONLY | O_CREAT | O_EXCL, member.mode));
    return backup_.read_into(member, file);
  }

  Result<void> make_room(uint64_t bytes) const {
    for (;;) {
      TRY_LET(room, free_space(layout_.pool()));
      if (room >= bytes) return ok();
      const auto grown = supervisor::grow_pool(layout_, settings_.storage_max_size);
      if (!grown) return wrap(grown.error(), "make room for {} in the pool", human_size(bytes));
    }
  }

  // What was copied for an earlier moment than the one that the backup ended up with.
  Task<Result<void>> drop_surplus(storage::ObjectStore& store) {
    const AsService service(account_);
    if (!exists(layout_.database())) co_return fail(Code::invalid_argument, "it has no database");
    CO_TRY_LET(database, database::open_sqlite(layout_.database()));
    CO_TRY_LET(belongings, database::list_belongings(*database));
    for (const auto& key : belongings.objects) added_.erase(key);
    for (const auto& key : added_) CO_TRY(co_await store.remove(key));
    CO_TRY_LET(names, list_folder(layout_.checkpoints()));
    for (const auto& id : parse_ids<CheckpointId>(names)) {
      if (!belongings.pooled.contains(id)) CO_TRY(remove_tree(layout_.checkpoint(id)));
    }
    co_return ok();
  }

  BackupReader& backup_;
  Layout layout_;
  Account account_;
  Settings settings_;
  std::set<std::string> added_;
};

Result<Settings> choose_settings(const Layout& layout, const ServeOptions& options,
                                 const std::optional<std::string>& backed_up) {
  if (!backed_up || !settings_files(layout, options).empty())
    return gather_settings(layout, options);
  auto settings = parse_settings(*backed_up);
  if (!settings) return wrap(settings.error(), "the backup's {}", settings_member);
  // Two servers on one store would each remove objects that the other needs.
  if (!settings->object_store.empty()) {
    return fail(Code::conflict,
                "the backup's settings name an object_store, which the server that it came from "
                "may still use: take {} out of it with tar, put that at {}, and name another store "
                "there unless that server is gone",
                settings_member, layout.settings());
  }
  return settings;
}

Result<void> sync_filesystem(const std::string& folder) {
  TRY_LET(opened, open_file(folder, O_RDONLY | O_DIRECTORY));
  if (syncfs(opened.get()) != 0) return fail_errno("sync {}", folder);
  return ok();
}

Result<void> fill(const Layout& layout, Account account, const ServeOptions& options,
                  BackupReader& backup) {
  TRY_LET(first, backup.next());
  std::optional<std::string> backed_up;
  if (first && first->path == settings_member) {
    TRY_LET(text, backup.read_bytes(*first));
    TRY_LET(second, backup.next());
    backed_up = text;
    first = second;
  }
  TRY_LET(settings, choose_settings(layout, options, backed_up));
  if (!settings.database.empty()) {
    return fail(Code::unsupported,
                "a backup is restored to SQLite: leave `database` out, and then `airlock migrate`");
  }
  set_timeout_scale(settings.timeout_scale);
  TRY(run_loop(Unpacker(backup, layout, account, settings).run(first)));

  if (backed_up && exists(layout.settings())) {
    tell(fmt::format("{} stays as it is, in place of the backup's", layout.settings()));
  } else if (backed_up) {
    TRY(replace_file(layout.settings(), *backed_up, 0600, Durability::survives_process));
  }
  TRY(sync_filesystem(layout.pool()));
  TRY(sync_filesystem(layout.root));
  return supervisor::unmount_pool(layout);
}

}  // namespace

Result<void> restore(const Layout& named, const ServeOptions& options, const std::string& path) {
  TRY(require_root("restore", "set up a data directory"));
  umask(022);
  TRY(supervisor::check_trusted(named));
  if (path == "-" && isatty(STDIN_FILENO) != 0) {
    return fail(Code::invalid_argument, "stdin is a terminal: name a file, or use a pipe");
  }
  TRY_LET(file, path == "-" ? Fd(dup(STDIN_FILENO)) : open_file(path, O_RDONLY));
  auto backup = BackupReader::open(file.get());
  if (!backup) return wrap(backup.error(), "{}", path == "-" ? "stdin" : printable(path));

  const auto check_unused = [&]() -> Result<void> {
    const bool has_data =
        exists(named.state()) || exists(named.pool_image()) || exists(named.checkpoints());
    if (!has_data || exists(restore_mark(named))) return ok();
    return fail(Code::conflict,
                "{} holds a server's data: name an empty folder with --data-dir, or run `airlock "
                "stop` and move this one aside",
                named.root);
  };
  TRY(check_unused());
  TRY_LET(account, supervisor::find_or_add_account());
  TRY_LET(layout, supervisor::claim_data_directory(named.root, account));
  const auto lock = supervisor::lock_as_server(layout);
  if (!lock) return Failure(lock.error());
  TRY(check_unused());
  TRY(replace_file(restore_mark(layout), "", 0644, Durability::survives_power_loss));
  TRY(remove_data(layout));

  auto filled = fill(layout, account, options, *backup);
  if (!filled) {
    if (remove_data(layout)) std::ignore = release_data_directory(layout);
    return filled;
  }
  TRY(remove_tree(restore_mark(layout)));
  TRY(sync_path(layout.root));
  tell(fmt::format("restored the backup of {} to {}; now start the server", backup->taken_at(),
                   layout.root));
  return ok();
}

}  // namespace airlock::cli
