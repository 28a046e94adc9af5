#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "database/postgres.h"

struct pg_conn;
struct pg_result;

namespace airlock::database {

// One connection to PostgreSQL, for as long as it lasts. Statements travel in batches, each of
// which costs one round trip. Calls block, but not past the deadline that they are given.
class PostgresSession {
 public:
  struct Statement {
    std::string sql;
    std::vector<Value> arguments = {};
  };

  static Result<void> check_url(const std::string& url);
  static Result<std::unique_ptr<PostgresSession>> connect(const std::string& url,
                                                          const PostgresLimits& limits);

  // Gives the rows of the last statement. Those after one that fails are not run.
  Result<Rows> run(const std::vector<Statement>& batch, Deadline deadline);
  Result<void> run_script(const std::string& sql, Deadline deadline);
  // Does not wait for the answer.
  void roll_back();

  // The SQLSTATE of the last call's failure, if the server gave one.
  const std::string& refusal() const { return refusal_; }
  bool is_lost() const { return is_lost_; }
  // Statements stay prepared until the session ends.
  size_t prepared() const { return prepared_.size(); }

 private:
  struct Release {
    void operator()(pg_conn* handle) const;
    void operator()(pg_result* answer) const;
  };
  using Answer = std::unique_ptr<pg_result, Release>;
  // For each answer that is due: the statement that it prepares, if it does.
  using Due = std::vector<std::string>;

  explicit PostgresSession(pg_conn* handle) : handle_(handle) {}

  Result<void> send(const Statement& statement, Due& due);
  Result<Rows> receive(const Due& due, Deadline deadline);
  Result<void> catch_up(Deadline deadline);
  Result<Answer> next_answer(Deadline deadline);
  Failure refused(const pg_result* answer);
  Failure lose(std::string_view why);

  std::unique_ptr<pg_conn, Release> handle_;
  std::map<std::string, std::string> prepared_;  // Names, by the arguments' types and the text.
  uint64_t names_given_ = 0;
  size_t unanswered_roll_backs_ = 0;
  std::string refusal_;
  bool is_lost_ = false;
};

// The duration under `timeout_scale`.
int64_t patient_ms(Duration wait);

}  // namespace airlock::database
