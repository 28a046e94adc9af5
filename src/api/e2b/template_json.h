#pragma once

#include "base/json.h"
#include "control/build/builds.h"
#include "control/templates.h"

// Templates and builds as E2B's control API writes them, with what docs/api.md says Airlock adds.
namespace airlock::api {

Result<control::DeclareBuild> parse_declaration(const json::object& body, uint32_t default_vcpus);
Result<Recipe> parse_recipe(const json::object& body);

json::array strings_json(const std::vector<std::string>& texts);
json::object build_json(const Build& build);
json::object progress_json(const control::BuildProgress& progress);

// The entry of a listing, and the answer to a get, in one.
json::object template_json(const control::TemplateView& view);

}  // namespace airlock::api
