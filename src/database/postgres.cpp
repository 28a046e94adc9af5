#include "database/postgres.h"

#include "database/postgres_session.h"
#include "database/postgres_text.h"

namespace airlock::database {
namespace {

using Batch = std::vector<PostgresSession::Statement>;

constexpr size_t max_batch = 256;
constexpr size_t max_prepared = 2000;
// Every write shares this advisory lock, and one that runs alone has it to itself.
constexpr int64_t writers_lock = 0x6169726c6f636b;
constexpr auto begin_serializable = "BEGIN ISOLATION LEVEL SERIALIZABLE";

// Serialization failure, deadlock, and the violations of unique and foreign keys.
bool may_be_a_race(std::string_view refusal) {
  return refusal == "40001" || refusal == "40P01" || refusal == "23505" || refusal == "23503";
}

// A statement waits in `unsent_` until an answer is needed, so a transaction costs a round trip for
// each query(), and a write one more for its commit.
class Postgres final : public Connection {
 public:
  Postgres(std::string url, const PostgresLimits& limits) : url_(std::move(url)), limits_(limits) {}

  Result<Rows> query(std::string_view sql, const std::vector<Value>& arguments) override {
    TRY(add(sql, arguments));
    return send();
  }

  Result<void> execute(std::string_view sql, const std::vector<Value>& arguments) override {
    TRY(add(sql, arguments));
    if (!open_ || unsent_.size() >= max_batch) TRY(send());
    return ok();
  }

  Result<void> run_script(const std::string& sql) override {
    TRY(send());
    return judge(session_->run_script(with_byte_order(sql), deadline()));
  }

  Result<void> begin_read() override {
    return begin(Kind::read, limits_.statement,
                 {{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}});
  }

  Result<void> begin_write(Durability durability) override {
    const auto* unsynced = durability == Durability::survives_process
                               ? ", set_config('synchronous_commit', 'off', true)"
                               : "";
    return begin(
        Kind::write, limits_.statement,
        {{begin_serializable},
         {fmt::format("SELECT pg_advisory_xact_lock_shared({}){}", writers_lock, unsynced)}});
  }

  // A snapshot is as old as the transaction's first query, so an earlier one waits for the lock.
  Result<void> begin_alone(Duration patience) override {
    const auto wait = fmt::format("SET LOCAL statement_timeout = {}", patient_ms(patience));
    TRY(begin(Kind::alone, patience,
              {{"BEGIN"},
               {wait},
               {fmt::format("SELECT pg_advisory_lock({})", writers_lock)},
               {"COMMIT"},
               {begin_serializable},
               {wait},
               {fmt::format("SELECT pg_advisory_xact_lock({0}), pg_advisory_unlock({0})",
                            writers_lock)}}));
    const auto begun = send();
    if (begun) return ok();
    session_.reset();  // It may still have the lock.
    open_.reset();
    return Failure(begun.error());
  }

  Result<void> commit() override {
    if (!open_) return fail(Code::internal, "there is no transaction to commit");
    auto outcome = finish();
    roll_back();
    return outcome;
  }

  void roll_back() override {
    if (open_ && open_->has_begun && session_) session_->roll_back();
    open_.reset();
    unsent_.clear();
  }

  Setback setback() const override { return setback_; }

 private:
  enum class Kind { read, write, alone };

  struct Transaction {
    Kind kind;
    Duration patience;
    bool has_begun = false;  // On the server.
    Result<void> health = ok();
  };

  Result<void> begin(Kind kind, Duration patience, Batch opening) {
    if (open_) return fail(Code::internal, "a transaction is open already");
    if (session_ && session_->prepared() > max_prepared) session_.reset();
    open_ = Transaction{kind, patience};
    unsent_ = std::move(opening);
    setback_ = Setback::none;
    return ok();
  }

  Result<void> add(std::string_view sql, const std::vector<Value>& arguments) {
    if (open_) TRY(open_->health);
    TRY_LET(text, with_nulls_written(sql, arguments));
    unsent_.push_back({std::move(text), arguments});
    return ok();
  }

  // COMMIT never travels with BEGIN: only so can the first batch be sent again.
  Result<void> finish() {
    TRY(open_->health);
    if (!unsent_.empty() && (!open_->has_begun || open_->kind == Kind::read)) TRY(send());
    if (open_->kind == Kind::read) return ok();
    unsent_.push_back({"COMMIT"});
    TRY(send());
    open_.reset();
    return ok();
  }

  Result<Rows> send() {
    if (open_) TRY(open_->health);
    const Batch batch = std::exchange(unsent_, {});
    const bool is_first = open_ && !std::exchange(open_->has_begun, true);
    if (session_ && !session_->is_lost()) {
      const Deadline until = deadline();
      auto rows = session_->run(batch, until);
      // The server may have been restarted since the session was last used.
      const bool was_dead = is_first && session_->is_lost() && steady_now() < until;
      if (!was_dead) return judge(std::move(rows));
    }
    session_.reset();
    auto session = PostgresSession::connect(url_, limits_);
    if (!session) return judge<Rows>(Failure(session.error()));
    session_ = std::move(*session);
    return judge(session_->run(batch, deadline()));
  }

  // Any failure is the end of a transaction, even if its job carries on.
  template <class T>
  Result<T> judge(Result<T> outcome) {
    if (outcome) return outcome;
    const bool is_write = open_ && open_->kind != Kind::read;
    // A primary that has become a standby keeps its sessions, and refuses their writes.
    if (session_ && is_write && session_->refusal() == "25006") {
      outcome.error().code = Code::unavailable;
      session_.reset();
    }
    if (!session_ || session_->is_lost()) {
      session_.reset();
      setback_ = Setback::outage;
    } else if (open_ && open_->kind == Kind::write && may_be_a_race(session_->refusal())) {
      setback_ = Setback::lost_race;
    }
    if (open_) open_->health = Failure(outcome.error());
    return outcome;
  }

  // Later than the server's own, which spares the session.
  Deadline deadline() const {
    return patient_deadline((open_ ? open_->patience : limits_.statement) + limits_.statement / 4);
  }

  const std::string url_;
  const PostgresLimits limits_;
  std::unique_ptr<PostgresSession> session_;
  std::optional<Transaction> open_;
  Batch unsent_;
  Setback setback_ = Setback::none;
};

}  // namespace

bool is_postgres_url(std::string_view location) {
  return location.starts_with("postgresql://") || location.starts_with("postgres://");
}

Result<std::unique_ptr<Connection>> open_postgres(const std::string& url,
                                                  const PostgresLimits& limits) {
  if (!is_postgres_url(url)) return fail(Code::invalid_argument, "it is not a postgresql:// URL");
  TRY(PostgresSession::check_url(url));
  return std::make_unique<Postgres>(url, limits);
}

}  // namespace airlock::database
