#include "cli/backup/collect.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/on_exit.h"
#include "database/backup.h"
#include "database/sqlite.h"

namespace airlock::cli {
namespace {

constexpr int max_rounds = 20;

// By their paths in the data directory. What is open can be read whatever the server does next.
using OpenFiles = std::map<std::string, Fd>;

class Collector {
 public:
  Collector(Layout layout, std::shared_ptr<storage::ObjectStore> store, BackupWriter& backup)
      : layout_(std::move(layout)), store_(std::move(store)), backup_(backup) {}

  Task<Result<Collected>> run() {
    CO_TRY_LET(lock, open_file(layout_.state(), O_RDONLY | O_DIRECTORY));
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      co_return fail(Code::conflict, "another backup of {} is under way", layout_.root);
    }
    const OnExit clean([&] { std::ignore = remove_tree(drafts_); });
    for (int round = 0; round < max_rounds; ++round) {
      const auto key_before = read_file(layout_.key_file()).value_or("");
      CO_TRY_LET(belongings, copy_database());
      CO_TRY_LET(state, open_state());
      if (read_file(layout_.key_file()).value_or("") != key_before) continue;

      // What two moments need, and was not there between them, is lost and not just removed.
      const auto missing_before = std::exchange(missing_, {});
      CO_TRY(co_await add_belongings(belongings));
      if (!std::ranges::includes(missing_before, missing_)) continue;
      CO_TRY(add_files(state));
      co_return Collected{belongings.objects.size(),
                          belongings.pooled.size(),
                          belongings.running,
                          {missing_.begin(), missing_.end()}};
    }
    co_return fail(Code::unavailable,
                   "the server removes data faster than it can be copied: back up to a faster "
                   "disk, or after `airlock stop`");
  }

 private:
  std::string member_for(const std::string& path) const {
    return path.substr(layout_.root.size() + 1);
  }

  Result<database::Belongings> copy_database() const {
    TRY(remove_tree(drafts_));
    TRY(make_folder(drafts_, 0700));
    TRY_LET(live, database::open_sqlite(layout_.database()));
    const auto copied = database::copy_sqlite(*live, copy_);
    if (!copied) return wrap(copied.error(), "copy the database");
    TRY_LET(copy, database::open_sqlite(copy_));
    TRY(database::forget_dispensable(*copy));
    TRY(copy->scrub());
    return database::list_belongings(*copy);
  }

  // The copy of the database, and the keys and certificates beside it.
  Result<OpenFiles> open_state() const {
    OpenFiles files;
    TRY_LET(names, list_folder(layout_.state()));
    for (const auto& name : names) {
      const auto path = layout_.state() + "/" + name;
      std::error_code unknown;
      if (path.starts_with(layout_.database()) || name.ends_with(".new") ||
          !std::filesystem::is_regular_file(path, unknown)) {
        continue;
      }
      TRY_LET(file, open_file(path, O_RDONLY));
      files[member_for(path)] = std::move(file);
    }
    TRY_LET(copy, open_file(copy_, O_RDONLY));
    files[member_for(layout_.database())] = std::move(copy);
    return files;
  }

  Result<OpenFiles> open_tree(const std::string& folder) const {
    OpenFiles files;
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator at(folder, error), end; !error && at != end;
         at.increment(error)) {
      if (std::error_code unknown; at->is_directory(unknown)) continue;
      TRY_LET(file, open_file(at->path(), O_RDONLY));
      files[member_for(at->path())] = std::move(file);
    }
    if (error) return wrap(error_from_errno(error.value()), "list {}", folder);
    // A folder is renamed before it is emptied.
    if (!exists(folder)) return fail(Code::not_found, "{} has been removed", folder);
    return files;
  }

  Result<void> add_files(const OpenFiles& files) {
    for (const auto& [path, file] : files) TRY(backup_.add_file(path, file));
    return ok();
  }

  // Whether it is there to be added.
  template <class T>
  Result<bool> note(const std::string& member, const Result<T>& found) {
    if (!found && found.error().code != Code::not_found) return Failure(found.error());
    (found ? added_ : missing_).insert(member);
    return found.has_value();
  }

  Result<void> add_tree(const std::string& folder) {
    if (added_.contains(member_for(folder))) return ok();
    const auto files = open_tree(folder);
    TRY_LET(is_there, note(member_for(folder), files));
    return is_there ? add_files(*files) : ok();
  }

  Task<Result<void>> add_belongings(const database::Belongings& belongings) {
    for (const auto& key : belongings.objects) {
      const auto member = std::string(objects_folder) + key;
      if (added_.contains(member)) continue;
      const auto bytes = co_await store_->get(key, max_member_in_memory);
      CO_TRY_LET(is_there, note(member, bytes));
      if (is_there) CO_TRY(backup_.add_bytes(member, *bytes));
    }
    for (const auto& id : belongings.pooled) CO_TRY(add_tree(layout_.checkpoint(id)));
    for (const auto& id : belongings.runtimes) CO_TRY(add_tree(layout_.runtime(id)));
    co_return ok();
  }

  const Layout layout_;
  const std::string drafts_ = layout_.state() + "/backup.draft";
  const std::string copy_ = drafts_ + "/airlock.db";
  std::shared_ptr<storage::ObjectStore> store_;
  BackupWriter& backup_;
  std::set<std::string> added_, missing_;
};

}  // namespace

Task<Result<Collected>> collect(Layout layout, std::shared_ptr<storage::ObjectStore> store,
                                BackupWriter& backup) {
  Collector collector(std::move(layout), std::move(store), backup);
  co_return co_await collector.run();
}

}  // namespace airlock::cli
