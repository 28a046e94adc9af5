#include <algorithm>

#include "api/e2b/routes.h"
#include "api/e2b/template_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

Task<Result<control::TemplateView>> describe(ControlCall& call) {
  return call.services.templates.describe(call.project(), call.captures[0]);
}

// With no such parameter, anything passes.
bool passes(const net::Query& query, std::string_view parameter,
            const std::vector<std::string>& values) {
  const auto text = join(query.all(parameter), ",");
  const auto wanted = split(text, ',');
  return text.empty() || std::ranges::find_first_of(values, wanted) != values.end();
}

struct TagChange {
  std::string name;
  std::vector<std::string> tags;
};

Task<Result<TagChange>> read_tag_change(ControlCall& call, std::string name_field) {
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  TagChange change{fields.required_string(name_field), fields.strings("tags")};
  CO_TRY(fields.check());
  co_return change;
}

}  // namespace

Task<Result<void>> get_template_alias(ControlCall& call) {
  CO_TRY_LET(view, co_await describe(call));
  co_return co_await call.client.respond_json(
      200, json::object{{"templateID", view.record.id.str()},
                        {"public", view.kind == Template::Kind::built_in}});
}

Task<Result<void>> get_template(ControlCall& call) {
  CO_TRY_LET(view, co_await describe(call));
  co_return co_await call.client.respond_json(200, template_json(view));
}

Task<Result<void>> list_templates_v1(ControlCall& call) {
  ListWriter list(call.client);
  std::string token;
  do {
    CO_TRY_LET(
        page, co_await call.services.templates.list(call.project(), max_sandboxes_per_page, token));
    for (const auto& view : page.templates) CO_TRY(co_await list.add(template_json(view)));
    token = page.next_token;
  } while (!token.empty());
  co_return co_await list.finish();
}

Task<Result<void>> list_templates_v2(ControlCall& call) {
  CO_TRY_LET(limit, page_size(call.query()));
  CO_TRY_LET(page,
             co_await call.services.templates.list(
                 call.project(), limit, std::string(call.query().get("nextToken").value_or(""))));
  json::array list;
  for (const auto& view : page.templates) list.push_back(template_json(view));
  co_return co_await call.client.respond_page(std::move(list), page.next_token);
}

Task<Result<void>> list_template_builds(ControlCall& call) {
  const net::Query& query = call.query();
  CO_TRY_LET(limit, page_size(query));
  CO_TRY_LET(builds,
             co_await call.services.templates.list_builds(call.project(), call.captures[0]));
  // The token is the place of the first that the page before had no room for.
  const auto place_of = [](const Build& build) {
    return fmt::format("{:016}-{}", unix_ms(build.created_at), build.id.str());
  };
  const auto token = query.get("nextToken").value_or("");
  json::array list;
  for (const Build& build : builds) {
    if ((!token.empty() && place_of(build) > token) || !passes(query, "tags", build.tags) ||
        !passes(query, "statuses", {std::string(to_string(build.status))})) {
      continue;
    }
    if (list.size() == limit)
      co_return co_await call.client.respond_page(std::move(list), place_of(build));
    list.push_back(build_json(build));
  }
  co_return co_await call.client.respond_page(std::move(list), "");
}

Task<Result<void>> update_template(ControlCall& call) {
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  if (fields.boolean("public") == true) {
    fields.reject("public", "cannot be true: in Airlock, a template is its project's alone");
  }
  CO_TRY(fields.check());
  CO_TRY_LET(view, co_await describe(call));
  if (view.kind == Template::Kind::built_in) {
    co_return fail(Code::forbidden, "the template {} is built in", view.record.name);
  }
  co_return co_await call.client.respond_json(
      200, json::object{{"names", template_json(view).at("names")}});
}

Task<Result<void>> delete_template(ControlCall& call) {
  const std::string& name = call.captures[0];
  auto removed = co_await call.services.checkpoints.remove_snapshot(call.project(), name);
  if (!removed && removed.error().code == Code::not_found) {
    removed = co_await call.services.templates.remove(call.project(), name);
  }
  CO_TRY(removed);
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> list_template_tags(ControlCall& call) {
  CO_TRY_LET(view, co_await describe(call));
  json::array list;
  for (const Tag& tag : view.tags) {
    list.emplace_back(json::object{{"tag", tag.name},
                                   {"buildID", as_uuid(tag.build)},
                                   {"createdAt", to_rfc3339(tag.created_at)}});
  }
  co_return co_await call.client.respond_json(200, std::move(list));
}

Task<Result<void>> assign_template_tags(ControlCall& call) {
  CO_TRY_LET(change, co_await read_tag_change(call, "target"));
  CO_TRY_LET(build, co_await call.services.templates.assign_tags(call.project(), change.name,
                                                                 change.tags));
  co_return co_await call.client.respond_json(
      201, json::object{{"buildID", as_uuid(build.id)}, {"tags", strings_json(build.tags)}});
}

Task<Result<void>> remove_template_tags(ControlCall& call) {
  CO_TRY_LET(change, co_await read_tag_change(call, "name"));
  CO_TRY(co_await call.services.templates.remove_tags(call.project(), change.name, change.tags));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
