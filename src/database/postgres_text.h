#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "database/connection.h"

// What makes SQL and text mean to PostgreSQL what they mean to SQLite.
namespace airlock::database {

// PostgreSQL's TEXT takes neither NUL nor what is not UTF-8. Other text is stored as it is.
std::string to_stored_text(std::string_view bytes);
std::string from_stored_text(std::string_view stored);

// With NULL in place of each argument that is null: PostgreSQL needs an argument's type, and cannot
// always tell it. Fails if an argument is missing.
Result<std::string> with_nulls_written(std::string_view sql, const std::vector<Value>& arguments);

// Makes each TEXT column sort by its bytes, whatever the database's locale.
std::string with_byte_order(std::string_view script);

}  // namespace airlock::database
