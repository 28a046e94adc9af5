#include "database/console_sessions.h"

namespace airlock::database {
namespace {

Result<ConsoleSession> parse_session(const Row& row) {
  TRY_LET(project, ProjectId::parse(row.text(0)));
  const bool is_administrators = row.is_null(2);
  const std::string maker = is_administrators ? "administrator" : "key " + row.text(2);
  return ConsoleSession{
      {project, "console of " + maker}, row.text(1), is_administrators, row.time(3)};
}

}  // namespace

Result<void> insert_console_link(Connection& db, const ProjectId& project, std::string_view key,
                                 const ConsoleToken& link, WallTime now) {
  TRY(db.execute("DELETE FROM console_sessions WHERE expires_at <= $1", {unix_ms(now)}));
  TRY_LET(counted,
          db.query("SELECT COUNT(*) FROM console_sessions WHERE project_id = $1", {project.str()}));
  if (counted[0].integer(0) >= max_console_sessions) {
    return fail(Code::exhausted, "the project has {} sign-in links and sessions already",
                max_console_sessions);
  }
  TRY_LET(makers, db.query("SELECT id, NULL FROM api_keys WHERE hash = $1 "
                           "UNION ALL SELECT NULL, hash FROM admin_keys WHERE hash = $1",
                           {hash_of_key(key)}));
  if (makers.empty()) return fail(Code::unauthenticated, "the API key has been revoked");
  return db.execute(
      "INSERT INTO console_sessions (hash, is_link, project_id, key_id, admin_hash, expires_at) "
      "VALUES ($1, 1, $2, $3, $4, $5)",
      {hash_of_key(link.token), project.str(), makers[0].columns[0], makers[0].columns[1],
       unix_ms(link.expires_at)});
}

Result<bool> redeem_console_link(Connection& db, std::string_view link, const ConsoleToken& session,
                                 WallTime now) {
  TRY_LET(redeemed, db.query("UPDATE console_sessions SET hash = $3, is_link = 0, expires_at = $4 "
                             "WHERE hash = $1 AND is_link = 1 AND expires_at > $2 RETURNING hash",
                             {hash_of_key(link), unix_ms(now), hash_of_key(session.token),
                              unix_ms(session.expires_at)}));
  return !redeemed.empty();
}

Result<std::optional<ConsoleSession>> find_console_session(Connection& db, std::string_view token,
                                                           WallTime now) {
  return parse_first(db.query("SELECT p.id, p.name, s.key_id, s.expires_at "
                              "FROM console_sessions s JOIN projects p ON p.id = s.project_id "
                              "WHERE s.hash = $1 AND s.is_link = 0 AND s.expires_at > $2",
                              {hash_of_key(token), unix_ms(now)}),
                     parse_session);
}

Result<void> delete_console_session(Connection& db, std::string_view token) {
  return db.execute("DELETE FROM console_sessions WHERE hash = $1", {hash_of_key(token)});
}

}  // namespace airlock::database
