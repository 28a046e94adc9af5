#include "database/inheritance.h"

#include "base/json.h"
#include "database/sealing.h"

namespace airlock::database {
namespace {

constexpr std::string_view setup_context = "setup";
constexpr std::string_view environment_context = "environment";

Result<Setup> parse_setup(std::string_view text) {
  if (text.empty()) return Setup();
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  Setup setup{fields.required_string("user"),
              fields.required_string("folder"),
              {fields.required_string("start"), fields.required_string("ready"),
               fields.required_string("startUser"), fields.required_string("startFolder"),
               std::chrono::seconds(fields.required_integer("readyTimeout"))}};
  TRY(fields.check());
  return setup;
}

Result<Environment> parse_environment(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  Environment environment;
  for (const auto& name : fields.names()) environment[name] = fields.required_string(name);
  TRY(fields.check());
  return environment;
}

}  // namespace

Result<Setup> read_setup(Connection& db, const SandboxId& sandbox) {
  TRY_LET(rows, db.query("SELECT setup FROM sandboxes WHERE id = $1", {sandbox.str()}));
  return unsealed(db, rows.empty() ? "" : rows[0].text(0), setup_context).and_then(parse_setup);
}

Result<void> write_setup(Connection& db, const SandboxId& sandbox, const Setup& setup) {
  if (setup == Setup()) return ok();
  TRY_LET(project, project_of(db, sandbox));
  TRY_LET(text, sealed(db, project, setup));
  return db.execute("UPDATE sandboxes SET setup = $2 WHERE id = $1", {sandbox.str(), text});
}

Result<std::string> sealed(Connection& db, const ProjectId& project, const Setup& setup) {
  const Startup& startup = setup.startup;
  const json::object object{{"user", setup.user},
                            {"folder", setup.folder},
                            {"start", startup.command},
                            {"ready", startup.ready},
                            {"startUser", startup.user},
                            {"startFolder", startup.folder},
                            {"readyTimeout", startup.ready_timeout.count()}};
  return sealed(db, project, json::serialize(object), setup_context);
}

Result<std::string> sealed(Connection& db, const ProjectId& project,
                           const Environment& environment) {
  return sealed(db, project, json::serialize(object_of(environment)), environment_context);
}

Result<void> take_inheritance(Connection& db, const Result<Rows>& rows, Template& into) {
  TRY(rows);
  if (rows->empty()) return fail(Code::not_found, "the template has been deleted");
  const Row& row = rows->front();
  TRY_LET(environment, unsealed(db, row.text(0), environment_context).and_then(parse_environment));
  TRY_LET(setup, unsealed(db, row.text(1), setup_context).and_then(parse_setup));
  into.environment = std::move(environment);
  into.setup = std::move(setup);
  return ok();
}

}  // namespace airlock::database
