#pragma once

#include "database/connection.h"
#include "model/console_session.h"

// Queries on the console's links and sessions. Only hashes of their tokens are stored. Call them
// inside a transaction.
namespace airlock::database {

// `key` is the project's or the administrator's. Code::unauthenticated if it is neither, and
// Code::exhausted past max_console_sessions.
Result<void> insert_console_link(Connection& db, const ProjectId& project, std::string_view key,
                                 const ConsoleToken& link, WallTime now);

// Turns the link into the session. False if it is unknown, used or expired.
Result<bool> redeem_console_link(Connection& db, std::string_view link, const ConsoleToken& session,
                                 WallTime now);

Result<std::optional<ConsoleSession>> find_console_session(Connection& db, std::string_view token,
                                                           WallTime now);
Result<void> delete_console_session(Connection& db, std::string_view token);

}  // namespace airlock::database
