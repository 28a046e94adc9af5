#include "database/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <map>

#include "base/on_exit.h"
#include "base/text.h"

namespace airlock::database {
namespace {

constexpr uint64_t reserve_bytes = 32 << 20;

struct Release {
  void operator()(sqlite3* handle) const { sqlite3_close(handle); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};
using Handle = std::unique_ptr<sqlite3, Release>;
using Statement = std::unique_ptr<sqlite3_stmt, Release>;

Failure last_failure(sqlite3* handle) {
  const int status = sqlite3_errcode(handle);
  const Code code = status == SQLITE_FULL   ? Code::no_space
                    : status == SQLITE_BUSY ? Code::unavailable
                                            : Code::internal;
  return fail(code, "SQLite: {}", sqlite3_errmsg(handle));
}

int bind_value(sqlite3_stmt* statement, int place, const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, place, *integer);
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return sqlite3_bind_text64(statement, place, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  return sqlite3_bind_null(statement, place);
}

Value read_value(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return Null();
    case SQLITE_INTEGER: return int64_t{sqlite3_column_int64(statement, column)};
    default:
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
      return std::string(bytes, bytes + sqlite3_column_bytes(statement, column));
  }
}

class Sqlite final : public Connection {
 public:
  Sqlite(Handle handle, std::string reserve)
      : handle_(std::move(handle)), reserve_(std::move(reserve)) {
    keep_reserve();
  }

  Result<Rows> query(std::string_view sql, const std::vector<Value>& arguments) override {
    TRY_LET(statement, prepare(sql));
    const OnExit reset([&] {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    });
    TRY(bind_all(statement, arguments));

    Rows rows;
    for (int status = sqlite3_step(statement); status != SQLITE_DONE;
         status = sqlite3_step(statement)) {
      if (status != SQLITE_ROW) return last_failure(handle_.get());
      auto& columns = rows.emplace_back().columns;
      const int count = sqlite3_column_count(statement);
      columns.reserve(count);
      for (int column = 0; column < count; ++column) {
        columns.push_back(read_value(statement, column));
      }
    }
    return rows;
  }

  Result<void> run_script(const std::string& sql) override {
    if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
      return last_failure(handle_.get());
    }
    return ok();
  }

  Result<void> begin_read() override { return execute("BEGIN", {}); }

  Result<void> begin_write(Durability durability) override {
    // In WAL mode, NORMAL leaves the log to be synced by a later commit or checkpoint.
    if (durability != durability_) {
      TRY(run_script(durability == Durability::survives_power_loss
                         ? "PRAGMA synchronous = FULL"
                         : "PRAGMA synchronous = NORMAL"));
      durability_ = durability;
    }
    if (!has_reserve_) keep_reserve();
    return execute("BEGIN IMMEDIATE", {});
  }

  Result<void> commit() override { return execute("COMMIT", {}); }

  void roll_back() override {
    if (sqlite3_get_autocommit(handle_.get()) != 0) return;
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }

  bool free_reserve() override {
    if (!std::exchange(has_reserve_, false)) return false;
    // btrfs frees blocks only at its next commit.
    const auto file = open_file(reserve_, O_WRONLY | O_TRUNC);
    if (file) syncfs(file->get());
    return file.has_value();
  }

  Result<void> scrub() override { return run_script("PRAGMA wal_checkpoint(TRUNCATE)"); }

 private:
  void keep_reserve() {
    const auto file = open_file(reserve_, O_WRONLY | O_CREAT);
    if (!file) return;
    has_reserve_ = file_size(file->get()) == reserve_bytes ||
                   (free_space(parent_of(reserve_)).value_or(0) >= 4 * reserve_bytes &&
                    fallocate(file->get(), 0, 0, reserve_bytes) == 0);
  }

  Result<sqlite3_stmt*> prepare(std::string_view sql) {
    if (const auto known = prepared_.find(sql); known != prepared_.end()) {
      return known->second.get();
    }
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
      return last_failure(handle_.get());
    }
    prepared_.emplace(sql, statement);
    return statement;
  }

  // To SQLite "$2" is a name, and names are numbered in the order in which they first appear.
  Result<void> bind_all(sqlite3_stmt* statement, const std::vector<Value>& arguments) {
    for (int place = 1; place <= sqlite3_bind_parameter_count(statement); ++place) {
      const char* name = sqlite3_bind_parameter_name(statement, place);
      const size_t number = name != nullptr ? parse_integer<size_t>(name + 1).value_or(0) : 0;
      if (number == 0 || number > arguments.size()) {
        return fail(Code::internal, "an argument is missing for: {}", sqlite3_sql(statement));
      }
      if (bind_value(statement, place, arguments[number - 1]) != SQLITE_OK) {
        return last_failure(handle_.get());
      }
    }
    return ok();
  }

  Handle handle_;
  std::string reserve_;
  bool has_reserve_ = false;
  std::map<std::string, Statement, std::less<>> prepared_;
  std::optional<Durability> durability_;
};

// SQLite gives its log and its index the mode of the main file. An existing file is not opened
// here: closing it would drop the locks that this process holds on it.
Result<void> make_private(const std::string& path) {
  if (!exists(path)) TRY(open_file(path, O_WRONLY | O_CREAT, 0600));
  if (chmod(path.c_str(), 0600) != 0) return fail_errno("set the mode of {}", path);
  return ok();
}

}  // namespace

Result<std::unique_ptr<Connection>> open_sqlite(const std::string& path) {
  TRY(make_private(path));
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Handle handle(opened);
  if (status != SQLITE_OK) return last_failure(opened);

  auto connection = std::make_unique<Sqlite>(std::move(handle), path + "-reserve");
  TRY(connection->run_script(R"(
    PRAGMA busy_timeout = 5000;
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;)"));
  return connection;
}

}  // namespace airlock::database
