#include "database/sealing.h"

namespace airlock::database {
namespace {

// Then the project's id or nothing, a colon, and what the Sealer gave.
constexpr std::string_view mark = "\x01sealed:";

Result<ProjectId> only_project(const Result<Rows>& rows, std::string_view of) {
  TRY_LET(project, parse_first(rows, parse_id<ProjectId>));
  if (!project) return fail(Code::not_found, "the {} has been deleted", of);
  return *project;
}

}  // namespace

Result<void> check_open(Connection& db, const KeyHolder& holder) {
  return db.sealer ? db.sealer->check_open(holder) : ok();
}

Result<std::string> sealed(Connection& db, const KeyHolder& holder, std::string_view plain,
                           std::string_view context) {
  if (!db.sealer) return std::string(plain);
  TRY_LET(text, db.sealer->seal(holder, plain, context));
  return fmt::format("{}{}:{}", mark, holder ? holder->str() : "", text);
}

Result<std::string> unsealed(Connection& db, std::string stored, std::string_view context) {
  if (!db.sealer || !stored.starts_with(mark)) return stored;
  const auto parts = split(std::string_view(stored).substr(mark.size()), ':');
  KeyHolder holder;
  if (const auto project = ProjectId::parse(parts.front())) holder = *project;
  return db.sealer->unseal(holder, parts.back(), context);
}

Result<ProjectId> project_of(Connection& db, const SandboxId& sandbox) {
  return only_project(db.query("SELECT project_id FROM sandboxes WHERE id = $1", {sandbox.str()}),
                      "sandbox");
}

Result<ProjectId> project_of(Connection& db, const BuildId& build) {
  return only_project(db.query("SELECT project_id FROM templates t JOIN builds b "
                               "ON b.template_id = t.id WHERE b.id = $1",
                               {build.str()}),
                      "template");
}

}  // namespace airlock::database
