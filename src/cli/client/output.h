#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::cli {

using Row = std::vector<std::string>;

// Columns lined up. The cells may be anybody's text.
std::string format_table(std::vector<Row> rows);

// One word to a POSIX shell, whatever it holds.
std::string shell_quote(std::string_view text);

// Writes a command's result to stdout, and gives its exit code. A reader that has left is no error.
Result<int> print(std::string_view text);

// One line on stderr.
void tell(std::string_view message);

}  // namespace airlock::cli
