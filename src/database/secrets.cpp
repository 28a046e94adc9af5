#include "database/secrets.h"

#include "database/sealing.h"
#include "model/egress/judge.h"
#include "model/secrets/terms.h"

namespace airlock::database {
namespace {

std::string select_where(std::string_view rest) {
  return fmt::format(
      "SELECT id, scope, owner, project_id, name, spelling, alias, version, terms, metadata, "
      "created_at, updated_at FROM secrets WHERE {}",
      rest);
}

Result<Secret> parse_secret(const Row& row) {
  TRY_LET(id, SecretId::parse(row.text(0)));
  TRY_LET(scope, row.choice<Scope>(1, scope_names));
  TRY_LET(project, row.optional_id<ProjectId>(3));
  TRY_LET(stored_terms, parse_json_object(row.text(8)));
  TRY_LET(terms, parse_stored_terms(stored_terms, scope));
  TRY_LET(pairs, parse_json_object(row.text(9)));
  Secret secret{.id = id,
                .owner = {scope, row.text(2), project},
                .name = row.text(4),
                .spelling = row.text(5),
                .alias = row.text(6),
                .version = row.integer(7),
                .terms = std::move(terms),
                .created_at = row.time(10),
                .updated_at = row.time(11)};
  Fields fields(pairs);
  for (const auto& name : fields.names()) secret.metadata[name] = fields.required_string(name);
  return secret;
}

Result<Attachment> parse_attachment(const Row& row) { return Attachment::parse(row.text(0)); }

std::string context_of(const Secret& secret, int64_t version) {
  return fmt::format("secret {} {}", secret.id.str(), version);
}

Result<std::optional<Secret>> find_referenced(Connection& db, const Owners& owners,
                                              const std::string& reference) {
  TRY_LET(named, find_narrowest(db, owners, reference));
  if (named && named->alias.empty()) return std::move(named);
  return parse_first(db.query(select_where("project_id = $1 AND alias = $2 AND alias <> ''"),
                              {value_of(owners.front().project), reference}),
                     parse_secret);
}

}  // namespace

Result<Owners> owners_around(Connection& db, const SandboxId& sandbox) {
  TRY_LET(rows, db.query("SELECT p.id, o.name FROM sandboxes s JOIN projects p ON p.id = "
                         "s.project_id JOIN organizations o ON o.id = p.organization_id "
                         "WHERE s.id = $1",
                         {sandbox.str()}));
  if (rows.empty()) return Owners();
  TRY_LET(project, parse_id<ProjectId>(rows[0]));
  return Owners{{Scope::sandbox, sandbox.str(), project},
                {Scope::project, project.str(), project},
                {Scope::organization, rows[0].text(1)}};
}

Result<std::optional<Secret>> find_secret(Connection& db, const SecretOwner& owner,
                                          const std::string& name_or_public_id) {
  const bool is_id = name_or_public_id.starts_with(secret_id_prefix);
  return parse_first(db.query(select_where(is_id ? "scope = $1 AND owner = $2 AND id = $3"
                                                 : "scope = $1 AND owner = $2 AND name = $3"),
                              {to_string(owner.scope), owner.id,
                               name_or_public_id.substr(is_id ? secret_id_prefix.size() : 0)}),
                     parse_secret);
}

Result<std::optional<Secret>> find_narrowest(Connection& db, const Owners& owners,
                                             const std::string& name) {
  for (const SecretOwner& owner : owners) {
    TRY_LET(secret, find_secret(db, owner, name));
    if (secret && secret->name == name) return std::move(secret);
  }
  return std::nullopt;
}

Result<size_t> count_secrets(Connection& db, const SecretOwner& owner) {
  TRY_LET(rows, db.query("SELECT COUNT(*) FROM secrets WHERE scope = $1 AND owner = $2",
                         {to_string(owner.scope), owner.id}));
  return static_cast<size_t>(rows[0].integer(0));
}

Result<std::vector<Secret>> list_secrets(Connection& db, const SecretOwner& owner,
                                         const std::optional<Position>& after, size_t limit) {
  const Position start = after.value_or(Position{WallTime::max(), ""});
  return parse_all(
      db.query(select_where("scope = $1 AND owner = $2 AND (created_at, id) < ($3, $4) "
                            "ORDER BY created_at DESC, id DESC LIMIT $5"),
               {to_string(owner.scope), owner.id, unix_ms(start.time), start.id,
                static_cast<int64_t>(limit)}),
      parse_secret);
}

Result<void> write_secret(Connection& db, const Secret& secret, std::string_view value,
                          int64_t oldest_kept) {
  const SecretOwner& owner = secret.owner;
  TRY_LET(text, sealed(db, owner.project, value, context_of(secret, secret.version)));
  TRY(db.execute(
      "INSERT INTO secrets (id, scope, owner, project_id, name, spelling, alias, version, terms, "
      "metadata, created_at, updated_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, "
      "$12) ON CONFLICT (id) DO UPDATE SET version = $8, terms = $9, metadata = $10, "
      "updated_at = $12",
      {secret.id.str(), to_string(owner.scope), owner.id, value_of(owner.project), secret.name,
       secret.spelling, secret.alias, secret.version, json::serialize(to_json(secret.terms)),
       json::serialize(object_of(secret.metadata)), unix_ms(secret.created_at),
       unix_ms(secret.updated_at)}));
  TRY(db.execute("DELETE FROM secret_values WHERE secret_id = $1 AND version < $2",
                 {secret.id.str(), oldest_kept}));
  return db.execute("INSERT INTO secret_values (secret_id, version, value) VALUES ($1, $2, $3)",
                    {secret.id.str(), secret.version, text});
}

Result<void> erase_secret(Connection& db, const SecretId& id) {
  return db.execute("DELETE FROM secrets WHERE id = $1", {id.str()});
}

Result<std::vector<std::string>> read_values(Connection& db, const Secret& secret) {
  TRY_LET(rows, db.query("SELECT version, value FROM secret_values WHERE secret_id = $1 "
                         "ORDER BY version DESC",
                         {secret.id.str()}));
  if (rows.empty()) return fail(Code::internal, "the secret {} has no value", secret.spelling);
  std::vector<std::string> values;
  for (const Row& row : rows) {
    TRY_LET(value, unsealed(db, row.text(1), context_of(secret, row.integer(0))));
    values.push_back(std::move(value));
  }
  return values;
}

Result<std::vector<Attachment>> read_attachments(Connection& db, const SandboxId& sandbox) {
  return parse_all(
      db.query("SELECT typed FROM sandbox_secrets WHERE sandbox_id = $1 ORDER BY typed",
               {sandbox.str()}),
      parse_attachment);
}

Result<void> write_attachments(Connection& db, const SandboxId& sandbox,
                               const std::vector<Attachment>& all) {
  TRY(db.execute("DELETE FROM sandbox_secrets WHERE sandbox_id = $1", {sandbox.str()}));
  for (const Attachment& each : all) {
    TRY(db.execute(
        "INSERT INTO sandbox_secrets (sandbox_id, typed) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        {sandbox.str(), each.typed}));
  }
  return ok();
}

Result<std::vector<Attachment>> read_usable(Connection& db, const SandboxId& sandbox) {
  TRY_LET(all, read_attachments(db, sandbox));
  TRY_LET(own,
          parse_all(db.query("SELECT spelling FROM secrets WHERE scope = 'sandbox' AND owner = $1",
                             {sandbox.str()}),
                    parse_attachment));
  for (Attachment& each : own) {
    if (std::ranges::count(all, each.name, &Attachment::name) == 0) all.push_back(std::move(each));
  }
  return std::move(all);
}

Result<Grants> read_grants(Connection& db, const SandboxId& sandbox, const egress::Policy& policy) {
  TRY_LET(usable, read_usable(db, sandbox));
  const auto references = references_of(policy);
  Grants grants;
  if (usable.empty() && references.empty()) return grants;

  TRY_LET(owners, owners_around(db, sandbox));
  if (owners.empty()) return grants;
  std::set<std::string> names;
  for (const Attachment& each : usable) names.insert(each.name);
  for (const auto& name : names) {
    TRY_LET(secret, find_narrowest(db, owners, name));
    if (secret && secret->terms.kind == SecretKind::header && !secret->terms.hosts.empty()) {
      grants.attached.push_back(std::move(*secret));
    }
  }
  for (const auto& reference : references) {
    TRY_LET(secret, find_referenced(db, owners, reference));
    if (secret) grants.referenced.emplace(reference, std::move(*secret));
  }
  return grants;
}

}  // namespace airlock::database
