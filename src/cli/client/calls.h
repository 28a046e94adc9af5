#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/client/remote.h"

// Calls that are all of a command's talk with the server. Each runs an event loop of its own.
namespace airlock::cli {

Result<json::value> call_once(Result<Remote> server, std::string method, std::string target,
                              json::value body = {});

using Removal = std::function<Task<Result<json::value>>(Remote& server, const std::string& name)>;

// A DELETE of the folder's route, followed by the name and the query.
Removal delete_from(std::string folder, std::string query = "");

// Goes on past a name that fails, and gives the exit code.
Result<int> remove_each(Result<Remote> server, std::vector<std::string> names, Removal remove);

}  // namespace airlock::cli
