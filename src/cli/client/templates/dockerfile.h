#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "cli/client/templates/recipe.h"

namespace airlock::cli {

using BuildArguments = std::map<std::string, std::string>;

// Takes the file's bytes, as they were saved. An error names the line.
Result<Recipe> parse_dockerfile(std::string_view bytes, const BuildArguments& arguments = {});

}  // namespace airlock::cli
