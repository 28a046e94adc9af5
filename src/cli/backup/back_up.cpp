#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/on_exit.h"
#include "base/units.h"
#include "cli/backup/collect.h"
#include "cli/backup/commands.h"
#include "cli/client/output.h"
#include "cli/data_removal.h"
#include "storage/objects/open.h"
#include "supervisor/data_directory.h"
#include "supervisor/detached.h"
#include "supervisor/pool_volume.h"

namespace airlock::cli {
namespace {

// What the process that writes the backup ends its report with.
constexpr std::string_view written_mark = "\nwritten";

// Gives what the backup lacks, if anything. The files are the service's, and root must not be led
// elsewhere by them, so this gives root up.
Result<std::string> write_backup(const Layout& layout, const Settings& settings, int output) {
  TRY_LET(backup, BackupWriter::open(output));
  if (exists(layout.settings())) {
    TRY_LET(file, open_file(layout.settings(), O_RDONLY));
    TRY(backup.add_file(std::string(settings_member), file));
  }
  TRY_LET(store, storage::open_object_store(settings, layout));
  TRY_LET(account, supervisor::find_or_add_account());
  TRY(supervisor::become(account, layout));

  TRY_LET(collected, run_loop(collect(layout, std::move(store), backup)));
  TRY_LET(size, backup.finish());
  tell(fmt::format(
      "backed up {}: the database, {} objects, and {} checkpoints that are not uploaded",
      human_size(size), collected.objects, collected.pooled));
  if (collected.running > 0) {
    tell(
        fmt::format("it has {} running sandboxes only as of a checkpoint, if they have one: to "
                    "keep all that they did, run `airlock stop` first",
                    collected.running));
  }
  if (!settings.kms.key_file.empty()) {
    tell(fmt::format("it lacks the key file, and cannot be read without it: keep {} too",
                     settings.kms.key_file));
  }
  if (collected.missing.empty()) return "";
  return fmt::format("the backup was written without {} things that were lost before, such as {}",
                     collected.missing.size(), collected.missing.front());
}

Result<std::string> write_apart(const Layout& layout, const Settings& settings, int output) {
  TRY_LET(pipe, supervisor::run_detached([&](const Fd& report) {
            const auto lack = write_backup(layout, settings, output);
            std::ignore = write_all(
                report.get(), lack ? *lack + std::string(written_mark) : lack.error().message);
          }));
  TRY_LET(report, read_all(pipe.get(), 1 * MiB));
  if (report.ends_with(written_mark)) return report.substr(0, report.size() - written_mark.size());
  return fail(Code::internal, "{}",
              report.empty() ? "the process that wrote it was killed" : report);
}

Result<std::string> write_to(const std::string& path, const Layout& layout,
                             const Settings& settings) {
  if (path == "-") return write_apart(layout, settings, STDOUT_FILENO);
  const auto draft = path + ".partial";
  if (exists(draft)) {
    return fail(Code::already_exists, "{} is in the way: remove it, unless a backup is writing it",
                printable(draft));
  }
  TRY_LET(file, open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
  const OnExit discard([&] { ::unlink(draft.c_str()); });
  TRY_LET(lack, write_apart(layout, settings, file.get()));
  if (fsync(file.get()) != 0) return fail_errno("write {}", path);
  TRY(rename_path(draft, path));
  TRY(sync_path(parent_of(path)));
  return lack;
}

Result<void> check_possible(const Layout& layout, const Settings& settings,
                            const std::string& path) {
  if (!settings.database.empty() || exists(layout.node_id())) {
    return fail(Code::unsupported,
                "this server's database is PostgreSQL: back that up with its own tools, beside the "
                "object store and the key file");
  }
  if (!exists(layout.server_lock()) || !exists(layout.database())) {
    return fail(Code::not_found, "{} has no database: name the data directory with --data-dir",
                layout.root);
  }
  TRY(refuse_if_half_restored(layout));
  if (path == "-" && isatty(STDOUT_FILENO) != 0) {
    return fail(Code::invalid_argument, "stdout is a terminal: name a file, or use a pipe");
  }
  if (path.empty() || (path != "-" && exists(path))) {
    return fail(Code::already_exists, "\"{}\" cannot be made, or is there already: name a new file",
                printable(path));
  }
  return ok();
}

}  // namespace

Result<void> back_up(const Layout& layout, const ServeOptions& options, const std::string& path) {
  TRY(require_root("backup", "read the data directory"));
  umask(022);
  TRY(supervisor::check_trusted(layout));
  TRY_LET(settings, gather_settings(layout, options));
  set_timeout_scale(settings.timeout_scale);
  TRY(check_possible(layout, settings, path));

  // After `airlock stop` the pool is not mounted. While it is for us, no server may start.
  Fd lock;
  if (!exists(layout.checkpoints())) {
    TRY_LET(taken, supervisor::lock_as_server(layout));
    lock = std::move(taken);
    if (exists(layout.pool_image())) TRY(supervisor::mount_pool(layout, settings.storage_max_size));
  }
  const auto lack = write_to(path, layout, settings);
  const auto unmounted = lock ? supervisor::unmount_pool(layout) : ok();
  TRY(lack);
  return lack->empty() ? unmounted : fail(Code::not_found, "{}", *lack);
}

}  // namespace airlock::cli
