#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/result.h"

namespace airlock::database {

using Null = std::monostate;
using Value = std::variant<Null, int64_t, std::string>;

// Asking a column for a type that it does not hold gives 0 or "".
struct Row {
  std::vector<Value> columns;

  bool is_null(size_t column) const { return std::holds_alternative<Null>(columns[column]); }
  int64_t integer(size_t column) const;
  std::string text(size_t column) const;
  WallTime time(size_t column) const { return from_unix_ms(integer(column)); }
  std::optional<WallTime> optional_time(size_t column) const;

  template <class AnId>
  Result<std::optional<AnId>> optional_id(size_t column) const {
    if (is_null(column)) return std::nullopt;
    return AnId::parse(text(column));
  }

  // `names` are in the order of the enum.
  template <class Enum>
  Result<Enum> choice(size_t column, std::span<const char* const> names) const {
    for (size_t at = 0; at < names.size(); ++at) {
      if (text(column) == names[at]) return static_cast<Enum>(at);
    }
    return fail(Code::internal, "\"{}\" is not a state", printable(text(column), 64));
  }
};

inline Value value_of(std::optional<WallTime> time) {
  return time ? Value(unix_ms(*time)) : Value();
}

template <class Tag>
Value value_of(const std::optional<Id<Tag>>& id) {
  return id ? Value(id->str()) : Value();
}

using Rows = std::vector<Row>;

class Sealer;

// Why a transaction failed, if that was no fault of its own.
enum class Setback {
  none,
  lost_race,  // To another writer. Nothing of it was kept, and it may be run again.
  outage,
};

// All that differs between database engines. The SQL that is sent through it must mean the same in
// SQLite and PostgreSQL: TEXT and BIGINT columns, and arguments written $1, $2... Calls block.
class Connection {
 public:
  virtual ~Connection() = default;

  // Runs one statement, which stays prepared: never build its text from outside data.
  virtual Result<Rows> query(std::string_view sql, const std::vector<Value>& arguments) = 0;
  // In a transaction, a failure may be reported by a later call instead. None can be made good.
  virtual Result<void> execute(std::string_view sql, const std::vector<Value>& arguments);

  // Runs several statements that have no arguments.
  virtual Result<void> run_script(const std::string& sql) = 0;

  // Transactions are serializable. One that changes nothing costs no write.
  virtual Result<void> begin_read() = 0;
  virtual Result<void> begin_write(Durability durability) = 0;
  // A write that no other runs beside, so it loses no race. A statement may take `patience`.
  virtual Result<void> begin_alone(Duration /*patience*/) {
    return begin_write(Durability::survives_power_loss);
  }
  virtual Result<void> commit() = 0;
  // Does nothing outside a transaction.
  virtual void roll_back() = 0;
  // Of the transaction that was begun last.
  virtual Setback setback() const { return Setback::none; }

  // Gives up disk space that was kept for a full disk, so that a kill can still be recorded. False
  // if there is none.
  virtual bool free_reserve() { return false; }

  // Leaves nothing of overwritten rows in the engine's log, if it can. Not inside a transaction.
  virtual Result<void> scrub() { return ok(); }

  std::shared_ptr<const Sealer> sealer;  // For database/sealing.h. Without one, nothing is sealed.
};

template <class AnId>
Result<AnId> parse_id(const Row& row) {
  return AnId::parse(row.text(0));
}

template <class T>
Result<std::vector<T>> parse_all(const Result<Rows>& rows, Result<T> (*parse)(const Row&)) {
  if (!rows) return Failure(rows.error());
  std::vector<T> parsed;
  parsed.reserve(rows->size());
  for (const Row& row : *rows) {
    auto one = parse(row);
    if (!one) return fail(Code::internal, "the database is damaged: {}", one.error().message);
    parsed.push_back(std::move(*one));
  }
  return parsed;
}

template <class T>
Result<std::optional<T>> parse_first(const Result<Rows>& rows, Result<T> (*parse)(const Row&)) {
  TRY_LET(all, parse_all(rows, parse));
  if (all.empty()) return std::nullopt;
  return std::move(all.front());
}

}  // namespace airlock::database
