#pragma once

#include "cli/client/commands.h"
#include "cli/client/remote.h"

// What the server lists, as a table or as JSON.
namespace airlock::cli {

struct Column {
  std::string title;
  std::string field;
  std::string (*format)(const json::value& item, std::string_view field) = text_of;
};

std::string time_of(const json::value& item, std::string_view field);
std::string list_of(const json::value& item, std::string_view field);
std::string mebibytes_of(const json::value& item, std::string_view field);

Result<int> print_items(const json::array& items, const std::vector<Column>& columns,
                        Format format);

Task<Result<int>> print_listing(Result<Remote> server, std::string target,
                                std::vector<Column> columns, Format format);

}  // namespace airlock::cli
