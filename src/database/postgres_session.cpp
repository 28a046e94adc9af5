#include "database/postgres_session.h"

#include <poll.h>
#include <postgresql/libpq-fe.h>
#include <unistd.h>

#include <algorithm>

#include "base/on_exit.h"
#include "base/text.h"
#include "database/postgres_text.h"

namespace airlock::database {
namespace {

// From PostgreSQL's catalogue, where they never change.
enum Type : Oid { boolean = 16, int8 = 20, int2 = 21, int4 = 23, text = 25, numeric = 1700 };

std::string first_line(std::string_view message) {
  return printable(trim(message.substr(0, message.find('\n'))));
}

// What libpq says of a URL that it cannot read quotes the URL, and a password with a bare @ or /
// would be taken for a host or a port, which messages name.
Result<std::map<std::string, std::string>> parse_url(const std::string& url) {
  const auto rest = std::string_view(url).substr(url.find("//") + 2);
  const size_t last_at = rest.rfind('@');
  const bool is_clear = last_at == rest.npos || last_at == rest.find_first_of("@/");
  PQconninfoOption* options = is_clear ? PQconninfoParse(url.c_str(), nullptr) : nullptr;
  if (options == nullptr) {
    return fail(Code::invalid_argument,
                "it is not like postgresql://USER:PASSWORD@HOST:PORT/NAME?OPTION=VALUE (within a "
                "part, write @ as %40, / as %2F and % as %25)");
  }
  const OnExit release([&] { PQconninfoFree(options); });
  std::map<std::string, std::string> parts;
  for (const auto* each = options; each->keyword != nullptr; ++each) {
    if (each->val != nullptr) parts[each->keyword] = each->val;
  }
  return parts;
}

PGconn* dial(const std::string& url, const PostgresLimits& limits) {
  const auto seconds = std::to_string((patient_ms(limits.connect) + 999) / 1000);
  const auto milliseconds = std::to_string(patient_ms(limits.connect));
  // A server that began as root still has root's HOME, and libpq fails if it cannot look there.
  const char* home = getenv("HOME");
  const bool is_homeless =
      home != nullptr && access(home, X_OK) != 0 && getenv("PGSSLCERT") == nullptr;
  // The URL overrides what comes before it.
  const std::vector<std::pair<const char*, const char*>> options = {
      {"fallback_application_name", "airlock"},
      {"connect_timeout", seconds.c_str()},
      {"tcp_user_timeout", milliseconds.c_str()},
      {"keepalives_idle", "10"},
      {"keepalives_interval", "2"},
      {"target_session_attrs", "read-write"},
      {"sslcert", is_homeless ? "/nonexistent" : ""},
      {"dbname", url.c_str()},
      {"client_encoding", "UTF8"},
      {nullptr, nullptr}};
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : options) {
    names.push_back(name);
    values.push_back(value);
  }
  return PQconnectdbParams(names.data(), values.data(), 1);
}

// A plan that was made for a small table is kept as it grows, and to read a whole table is to race
// with everyone who writes to it: hence no sequential scans. The cost that this gives to those that
// cannot be helped would set off the compiler.
std::string session_settings(const PostgresLimits& limits) {
  return fmt::format(
      "SET statement_timeout = {0}; SET idle_in_transaction_session_timeout = {1}; "
      "SET tcp_user_timeout = {0}; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; "
      "SET enable_seqscan = off; SET jit = off; SET max_parallel_workers_per_gather = 0; "
      "SELECT set_config('synchronous_commit', 'on', false) "
      "WHERE current_setting('synchronous_commit') = 'off'",
      patient_ms(limits.statement), patient_ms(limits.idle));
}

Value value_in(const PGresult* answer, int row, int column) {
  if (PQgetisnull(answer, row, column) != 0) return Null();
  const std::string_view value(PQgetvalue(answer, row, column), PQgetlength(answer, row, column));
  const Oid type = PQftype(answer, column);
  if (type == boolean) return int64_t{value == "t"};
  if (type == int8 || type == int4 || type == int2 || type == numeric) {
    if (const auto integer = parse_integer<int64_t>(value)) return *integer;
  }
  return from_stored_text(value);
}

Rows rows_in(const PGresult* answer) {
  const int height = PQntuples(answer);
  const int width = PQnfields(answer);
  Rows rows(height);
  for (int row = 0; row < height; ++row) {
    rows[row].columns.reserve(width);
    for (int column = 0; column < width; ++column) {
      rows[row].columns.push_back(value_in(answer, row, column));
    }
  }
  return rows;
}

bool succeeded(const PGresult* answer) {
  return PQresultStatus(answer) == PGRES_COMMAND_OK || PQresultStatus(answer) == PGRES_TUPLES_OK;
}

bool ends_batch(const PGresult* answer) { return PQresultStatus(answer) == PGRES_PIPELINE_SYNC; }

}  // namespace

int64_t patient_ms(Duration wait) {
  const Deadline now = steady_now();
  return std::chrono::floor<std::chrono::milliseconds>(patient_deadline(wait) - now).count();
}

std::string without_secrets(const std::string& url) {
  auto parts = parse_url(url);
  if (!parts) return "postgresql://...";
  const std::string port = parts->contains("port") ? ":" + parts->at("port") : "";
  return printable(fmt::format("postgresql://{}{}/{}", (*parts)["host"], port, (*parts)["dbname"]));
}

void PostgresSession::Release::operator()(pg_conn* handle) const { PQfinish(handle); }
void PostgresSession::Release::operator()(pg_result* answer) const { PQclear(answer); }

Result<void> PostgresSession::check_url(const std::string& url) {
  TRY(parse_url(url));
  return ok();
}

Result<std::unique_ptr<PostgresSession>> PostgresSession::connect(const std::string& url,
                                                                  const PostgresLimits& limits) {
  std::unique_ptr<PostgresSession> session(new PostgresSession(dial(url, limits)));
  PGconn* handle = session->handle_.get();
  if (PQstatus(handle) != CONNECTION_OK || PQsetnonblocking(handle, 1) != 0) {
    return session->lose(PQerrorMessage(handle));
  }
  const char* encoding = PQparameterStatus(handle, "server_encoding");
  if (encoding == nullptr || std::string_view(encoding) != "UTF8") {
    return fail(Code::unsupported, "PostgreSQL: the database's encoding must be UTF8");
  }
  PQsetNoticeProcessor(handle, [](void*, const char*) {}, nullptr);
  TRY(session->run_script(session_settings(limits), patient_deadline(limits.connect)));
  return session;
}

Result<Rows> PostgresSession::run(const std::vector<Statement>& batch, Deadline deadline) {
  refusal_.clear();
  Due due;
  for (const Statement& statement : batch) TRY(send(statement, due));
  if (PQpipelineSync(handle_.get()) == 0) return lose(PQerrorMessage(handle_.get()));
  TRY(catch_up(deadline));
  return receive(due, deadline);
}

Result<void> PostgresSession::run_script(const std::string& sql, Deadline deadline) {
  refusal_.clear();
  TRY(catch_up(deadline));
  PGconn* handle = handle_.get();
  if (PQexitPipelineMode(handle) == 0 || PQsendQuery(handle, sql.c_str()) == 0) {
    return lose(PQerrorMessage(handle));
  }
  Result<void> outcome;
  while (!is_lost_) {
    TRY_LET(answer, next_answer(deadline));
    if (!answer) break;
    if (outcome && !succeeded(answer.get())) outcome = refused(answer.get());
  }
  if (!is_lost_ && PQenterPipelineMode(handle) == 0) return lose(PQerrorMessage(handle));
  return outcome;
}

void PostgresSession::roll_back() {
  PGconn* handle = handle_.get();
  is_lost_ = is_lost_ ||
             PQsendQueryParams(handle, "ROLLBACK", 0, nullptr, nullptr, nullptr, nullptr, 0) == 0 ||
             PQpipelineSync(handle) == 0 || PQflush(handle) != 0;
  ++unanswered_roll_backs_;
}

Result<void> PostgresSession::send(const Statement& statement, Due& due) {
  const int count = static_cast<int>(statement.arguments.size());
  std::string key;
  std::vector<Oid> types;
  std::vector<std::string> texts(count);
  std::vector<const char*> values(count);
  for (size_t at = 0; const Value& argument : statement.arguments) {
    const auto* integer = std::get_if<int64_t>(&argument);
    const auto* bytes = std::get_if<std::string>(&argument);
    if (integer != nullptr) texts[at] = std::to_string(*integer);
    if (bytes != nullptr) texts[at] = to_stored_text(*bytes);
    values[at] = texts[at].c_str();
    types.push_back(integer != nullptr ? int8 : text);
    key += integer != nullptr ? 'i' : 't';
    ++at;
  }
  key += ' ' + statement.sql;

  PGconn* handle = handle_.get();
  const auto [place, is_new] = prepared_.try_emplace(key);
  std::string& name = place->second;
  if (is_new) {
    name = fmt::format("s{}", ++names_given_);
    if (PQsendPrepare(handle, name.c_str(), statement.sql.c_str(), count, types.data()) == 0) {
      return lose(PQerrorMessage(handle));
    }
    due.push_back(std::move(key));
  }
  if (PQsendQueryPrepared(handle, name.c_str(), count, values.data(), nullptr, nullptr, 0) == 0) {
    return lose(PQerrorMessage(handle));
  }
  due.emplace_back();
  return ok();
}

Result<Rows> PostgresSession::receive(const Due& due, Deadline deadline) {
  Result<Rows> outcome;
  for (const std::string& preparing : due) {
    TRY_LET(answer, next_answer(deadline));
    if (!succeeded(answer.get())) {
      prepared_.erase(preparing);
      if (outcome) outcome = refused(answer.get());
      if (is_lost_) return outcome;
    } else if (&preparing == &due.back()) {
      outcome = rows_in(answer.get());
    }
    TRY(next_answer(deadline));  // A null follows each.
  }
  // A statement outside a transaction is committed only now, and that can fail.
  while (!is_lost_) {
    TRY_LET(answer, next_answer(deadline));
    if (ends_batch(answer.get())) break;
    if (answer) outcome = refused(answer.get());
  }
  return outcome;
}

Result<void> PostgresSession::catch_up(Deadline deadline) {
  while (unanswered_roll_backs_ > 0) {
    TRY_LET(answer, next_answer(deadline));
    if (ends_batch(answer.get())) {
      --unanswered_roll_backs_;
    } else if (answer && !succeeded(answer.get())) {
      return lose(PQresultErrorMessage(answer.get()));
    }
  }
  return ok();
}

Result<PostgresSession::Answer> PostgresSession::next_answer(Deadline deadline) {
  PGconn* handle = handle_.get();
  for (;;) {
    if (PQstatus(handle) != CONNECTION_OK) return lose(PQerrorMessage(handle));
    const int unsent = PQflush(handle);
    if (unsent < 0) return lose(PQerrorMessage(handle));
    if (PQisBusy(handle) == 0) return Answer(PQgetResult(handle));

    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
    pollfd socket{PQsocket(handle), static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN), 0};
    if (poll(&socket, 1, static_cast<int>(std::max<int64_t>(left.count(), 0))) == 0) {
      return lose("the server did not answer in time");
    }
    if (PQconsumeInput(handle) == 0) return lose(PQerrorMessage(handle));
  }
}

// Only the main message is passed on: the details quote the row.
Failure PostgresSession::refused(const pg_result* answer) {
  const char* state = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
  const char* message = PQresultErrorField(answer, PG_DIAG_MESSAGE_PRIMARY);
  const char* severity = PQresultErrorField(answer, PG_DIAG_SEVERITY_NONLOCALIZED);
  if (state == nullptr || message == nullptr) return lose(PQerrorMessage(handle_.get()));
  if (severity == nullptr || std::string_view(severity) != "ERROR") return lose(message);
  const std::string_view kind = state;
  refusal_ = kind;
  const bool may_pass = kind.starts_with("40") || kind.starts_with("53") || kind.starts_with("57");
  const Code code = kind == "53100"          ? Code::no_space
                    : kind.starts_with("54") ? Code::too_large
                    : may_pass               ? Code::unavailable
                                             : Code::internal;
  return fail(code, "PostgreSQL: {}", first_line(message));
}

Failure PostgresSession::lose(std::string_view why) {
  is_lost_ = true;
  return fail(Code::unavailable, "PostgreSQL: {}", first_line(why));
}

}  // namespace airlock::database
