#include "control/console_sessions.h"

#include "control/lookups.h"
#include "database/console_sessions.h"
#include "database/database.h"

namespace airlock::control {

using database::Connection;

Task<Result<ConsoleToken>> ConsoleSessions::make_link(std::string key, std::string project) const {
  const WallTime now = now_();
  const ConsoleToken link{generate_access_token(), now + console_link_time};
  return database_->write([key, project, link, now](Connection& db) -> Result<ConsoleToken> {
    // Or whoever had a session could keep one for ever.
    if (key.starts_with(console_token_prefix)) {
      return fail(Code::forbidden, "a sign-in link is made with a key, not by a console's session");
    }
    TRY_LET(found, require_project(db, project));
    TRY(database::insert_console_link(db, found.id, key, link, now));
    return link;
  });
}

Task<Result<ConsoleToken>> ConsoleSessions::sign_in(std::string link) const {
  const WallTime now = now_();
  const ConsoleToken session{std::string(console_token_prefix) + generate_access_token(),
                             now + console_session_time};
  return database_->write([link, session, now](Connection& db) -> Result<ConsoleToken> {
    TRY_LET(redeemed, database::redeem_console_link(db, link, session, now));
    if (redeemed) return session;
    return fail(Code::unauthenticated, "the sign-in link has been used, or has expired");
  });
}

Task<Result<ConsoleSession>> ConsoleSessions::find(std::string token) const {
  return database_->read([token, now = now_()](Connection& db) -> Result<ConsoleSession> {
    TRY_LET(session, database::find_console_session(db, token, now));
    if (!session) return fail(Code::unauthenticated, "the console's session has ended");
    return std::move(*session);
  });
}

Task<Result<void>> ConsoleSessions::sign_out(std::string token) const {
  return database_->write(
      [token](Connection& db) { return database::delete_console_session(db, token); });
}

}  // namespace airlock::control
