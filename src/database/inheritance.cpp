#include "database/inheritance.h"

#include "base/json.h"

namespace airlock::database {
namespace {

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
  return parse_setup(rows.empty() ? "" : rows[0].text(0));
}

Result<void> write_setup(Connection& db, const SandboxId& sandbox, const Setup& setup) {
  if (setup == Setup()) return ok();
  return db.execute("UPDATE sandboxes SET setup = $2 WHERE id = $1",
                    {sandbox.str(), to_text(setup)});
}

std::string to_text(const Setup& setup) {
  const Startup& startup = setup.startup;
  return json::serialize(json::object{{"user", setup.user},
                                      {"folder", setup.folder},
                                      {"start", startup.command},
                                      {"ready", startup.ready},
                                      {"startUser", startup.user},
                                      {"startFolder", startup.folder},
                                      {"readyTimeout", startup.ready_timeout.count()}});
}

std::string to_text(const Environment& environment) {
  return json::serialize(object_of(environment));
}

Result<void> take_inheritance(const Result<Rows>& rows, Template& into) {
  TRY(rows);
  if (rows->empty()) return fail(Code::not_found, "the template has been deleted");
  TRY_LET(environment, parse_environment(rows->front().text(0)));
  TRY_LET(setup, parse_setup(rows->front().text(1)));
  into.environment = std::move(environment);
  into.setup = std::move(setup);
  return ok();
}

}  // namespace airlock::database
