#include "database/secret_uses.h"

namespace airlock::database {
namespace {

constexpr std::string_view columns =
    "number, happened_at, action, who, refusal, project_id, sandbox_id, secret, secret_id, scope, "
    "version, host, port, method, path";

Result<SecretEvent> parse_event(const Row& row) {
  return SecretEvent{row.integer(0),  row.time(1),  row.text(2),     row.text(3),  row.text(4),
                     row.text(5),     row.text(6),  row.text(7),     row.text(8),  row.text(9),
                     row.integer(10), row.text(11), row.integer(12), row.text(13), row.text(14)};
}

Result<Window> parse_window(const Row& row) { return Window{row.time(0), row.integer(1)}; }

}  // namespace

Result<void> add_to_secret_log(Connection& db, const SecretEvent& event) {
  return db.execute(
      fmt::format("INSERT INTO secret_log ({}) VALUES ((SELECT COALESCE(MAX(number), 0) + 1 FROM "
                  "secret_log), $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
                  columns),
      {unix_ms(event.at), event.action, event.who, event.refusal, event.project, event.sandbox,
       event.secret, event.secret_id, event.scope, event.version, event.host, event.port,
       event.method, event.path});
}

Result<std::vector<SecretEvent>> read_secret_log(Connection& db, const SecretEventQuery& query) {
  const bool newest_first = query.order == ListOrder::newest_first;
  const auto sql = fmt::format(
      "SELECT {} FROM secret_log WHERE number {} $1 {} {} {} ORDER BY number {} LIMIT $2", columns,
      newest_first ? "<" : ">", query.project ? "AND project_id = $3" : "",
      query.sandbox ? "AND sandbox_id = $4" : "", query.only_refusals ? "AND refusal <> ''" : "",
      newest_first ? "DESC" : "");
  return parse_all(db.query(sql, {query.past.value_or(newest_first ? INT64_MAX : 0),
                                  static_cast<int64_t>(query.limit), value_of(query.project),
                                  value_of(query.sandbox)}),
                   parse_event);
}

Result<std::optional<Window>> read_window(Connection& db, const Meter& meter) {
  return parse_first(db.query("SELECT began_at, uses FROM secret_rates "
                              "WHERE secret_id = $1 AND rate = $2 AND counted = $3",
                              {meter.secret.str(), meter.rate, meter.counted}),
                     parse_window);
}

Result<void> write_window(Connection& db, const Meter& meter, const Window& window) {
  return db.execute(
      "INSERT INTO secret_rates (secret_id, rate, counted, began_at, uses) "
      "VALUES ($1, $2, $3, $4, $5) "
      "ON CONFLICT (secret_id, rate, counted) DO UPDATE SET began_at = $4, uses = $5",
      {meter.secret.str(), meter.rate, meter.counted, unix_ms(window.began_at), window.uses});
}

}  // namespace airlock::database
