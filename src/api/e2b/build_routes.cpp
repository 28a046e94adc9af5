#include "api/e2b/routes.h"
#include "api/e2b/template_json.h"
#include "api/input.h"
#include "api/origin.h"

namespace airlock::api {
namespace {

constexpr int64_t default_log_page = 100;

Result<BuildId> build_id(std::string_view text) {
  if (auto id = parse_uuid(text)) return std::move(*id);
  return fail(Code::not_found, "there is no build \"{}\"", printable(text, 64));
}

}  // namespace

Task<Result<void>> declare_build(ControlCall& call) {
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(base,
             co_await call.services.templates.describe(call.project(), std::string(base_template)));
  CO_TRY_LET(request, parse_declaration(body, base.default_build->shape.vcpus));
  CO_TRY_LET(declared, co_await call.services.builds.declare(call.project(), std::move(request)));
  const auto names = strings_json({declared.name});
  co_return co_await call.client.respond_json(
      202, json::object{{"templateID", declared.build.template_id.str()},
                        {"buildID", as_uuid(declared.build.id)},
                        {"public", false},
                        {"names", names},
                        {"aliases", names},
                        {"tags", strings_json(declared.build.tags)}});
}

Task<Result<void>> get_upload_link(ControlCall& call) {
  const control::Uploads& uploads = call.services.builds.uploads();
  CO_TRY(co_await call.services.templates.describe(call.project(), call.captures[0]));
  CO_TRY_LET(name, control::UploadName::parse(call.project(), call.captures[1]));
  const bool is_present = co_await uploads.has(name);
  const auto url = fmt::format("{}/airlock/v1/uploads/{}/{}?permit={}", origin_of(call.client),
                               name.project.str(), name.key, uploads.permit(name, wall_now()));
  co_return co_await call.client.respond_json(201,
                                              json::object{{"present", is_present}, {"url", url}});
}

Task<Result<void>> put_upload(ControlCall& call) {
  const control::Uploads& uploads = call.services.builds.uploads();
  CO_TRY_LET(project, ProjectId::parse(call.captures[0]));
  CO_TRY_LET(name, control::UploadName::parse(project, call.captures[1]));
  CO_TRY(uploads.check_permit(name, call.query().get("permit").value_or(""), wall_now()));
  CO_TRY(co_await uploads.put(name, call.client.body()));
  co_return co_await call.client.respond({.status = 200});
}

Task<Result<void>> start_build(ControlCall& call) {
  CO_TRY_LET(id, build_id(call.captures[1]));
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(recipe, parse_recipe(body));
  CO_TRY(
      co_await call.services.builds.start(call.project(), call.captures[0], id, std::move(recipe)));
  co_return co_await call.client.respond({.status = 202});
}

Task<Result<void>> get_build_status(ControlCall& call) {
  CO_TRY_LET(id, build_id(call.captures[1]));
  CO_TRY_LET(offset, query_integer(call.query(), "logsOffset", 0));
  CO_TRY_LET(limit, query_integer(call.query(), "limit", 0, max_log_entries));
  CO_TRY_LET(progress, co_await call.services.builds.progress(call.project(), call.captures[0], id,
                                                              offset.value_or(0),
                                                              limit.value_or(default_log_page)));
  co_return co_await call.client.respond_json(200, progress_json(progress));
}

Task<Result<void>> clear_build_cache(ControlCall& call) {
  CO_TRY_LET(removed, co_await call.services.builds.clear_cache(call.project()));
  co_return co_await call.client.respond_json(200, json::object{{"removed", removed}});
}

}  // namespace airlock::api
