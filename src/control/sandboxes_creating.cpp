// The calls of Sandboxes that make new ones.

#include <fmt/ranges.h>

#include "base/digest.h"
#include "control/build/sizes.h"
#include "control/creation.h"
#include "control/lookups.h"
#include "control/networks.h"
#include "control/sandboxes.h"
#include "control/secrets/secrets.h"
#include "control/template_lookups.h"
#include "database/accounts.h"
#include "database/inheritance.h"
#include "database/networks.h"
#include "database/quotas.h"
#include "database/sandboxes.h"
#include "database/secrets.h"
#include "database/templates.h"
#include "model/egress/policy_json.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

std::string digest_of(const CreateSandbox& request, const TemplateId& template_id) {
  std::string text = fmt::format("{} {}", template_id.str(), request.timeout.value_or(-1s).count());
  for (const auto* pairs : {&request.metadata, &request.environment}) {
    text += ';';
    for (const auto& [name, value] : *pairs) {
      text += fmt::format("{}:{}{}:{}", name.size(), name, value.size(), value);
    }
  }
  text += json::serialize(to_json(request.network));
  if (request.pause_on_timeout) text += fmt::format(" {}", to_string(*request.pause_on_timeout));
  if (request.auto_resume) text += " wakes";
  if (request.paused_retention) text += fmt::format(" {}", request.paused_retention->count());
  if (request.durable) text += fmt::format(" {}", *request.durable);
  if (request.size.is_given()) {
    text += fmt::format(" {}x{}", request.size.cpu_count.value_or(0),
                        request.size.memory_mib.value_or(0));
  }
  const auto& [is_public, loopback, host_mask, https_ports] = request.previews;
  text += fmt::format(" {} {} {} {}", is_public, loopback, host_mask, fmt::join(https_ports, ","));
  for (const Attachment& secret : request.secrets) text += " " + secret.typed;
  return to_hex(sha256(text));
}

Result<void> check(const CreateSandbox& request) {
  if (request.timeout) TRY(check_timeout("timeout", *request.timeout));
  if (request.paused_retention) {
    TRY(check_paused_retention("pausedRetentionSeconds", *request.paused_retention));
  }
  if (request.idempotency_key) {
    TRY(check_idempotency_key("Idempotency-Key", *request.idempotency_key));
  }
  TRY(check_metadata("metadata", request.metadata));
  return check_environment("envVars", request.environment);
}

// Not a kill, which ends it as it starts, nor a stop of this server.
bool another_node_may_do(const Error& error) {
  return means_node_is_full(error) || node::is_out_of_reach(error);
}

Result<Sandbox> replay(const database::KeyedSandbox& earlier, const std::string& request_digest) {
  if (earlier.request_digest != request_digest) {
    return fail(Code::conflict, "this Idempotency-Key was used for a different request");
  }
  if (earlier.sandbox.state == SandboxState::starting) {
    return fail(Code::already_exists, "the first call with this Idempotency-Key has not finished");
  }
  return earlier.sandbox;
}

// Gives `sandbox`, or the one that an earlier call with the same key made.
Result<Sandbox> record_wish(Connection& db, Sandbox sandbox, const Template& source,
                            const CreateSandbox& request, bool durable_by_default) {
  TRY_LET(project, database::find_project(db, sandbox.project.str()));
  if (!project) return fail(Code::unauthenticated, "the API key's project has been deleted");

  std::optional<database::Idempotency> idempotency;
  if (request.idempotency_key) {
    idempotency = {*request.idempotency_key, digest_of(request, sandbox.template_id)};
    TRY_LET(earlier, database::find_sandbox_by_key(db, sandbox.project, idempotency->key));
    if (earlier) return replay(*earlier, idempotency->request_digest);
  }
  Environment environment = request.environment;
  if (sandbox.born_from) TRY(require_ready(db, *sandbox.born_from));
  if (!source.environment.empty()) {
    environment.insert(source.environment.begin(), source.environment.end());
    TRY(check_environment("envVars, with those of the template,", environment));
  }
  sandbox.lifecycle = {request.pause_on_timeout, request.auto_resume, request.paused_retention,
                       request.durable.value_or(project->durable.value_or(durable_by_default))};
  sandbox.previews = request.previews;
  TRY(database::insert_sandbox(db, sandbox, request.metadata, environment, idempotency));
  TRY(database::charge_create(db, sandbox.project, sandbox.started_at));
  TRY(database::write_setup(db, sandbox.id, source.setup));
  if (source.build) TRY(database::count_spawn(db, source.id, sandbox.started_at));
  TRY(take_on_policy(db, sandbox, request.network, sandbox.started_at));
  if (request.secrets.empty()) return sandbox;
  TRY(take_on_attachments(db, sandbox, request.secrets, request.who, sandbox.started_at));
  return sandbox;
}

// Not a name that stands for the source's own secret: in a child it would stand for a wider one.
Result<std::vector<Attachment>> secrets_to_inherit(Connection& db, const SandboxId& source) {
  TRY_LET(attached, database::read_attachments(db, source));
  TRY_LET(owners, database::owners_around(db, source));
  std::vector<Attachment> inherited;
  for (const Attachment& each : attached) {
    TRY_LET(secret, database::find_narrowest(db, owners, each.name));
    if (secret && secret->owner.scope != Scope::sandbox && !secret->terms.hosts.empty()) {
      inherited.push_back(each);
    }
  }
  return inherited;
}

Result<void> record_children(Connection& db, const Sandbox& source,
                             const std::vector<Sandbox>& children, const ForkSandbox& request) {
  // The environment and policy of one that has ended are gone.
  TRY(find_own_live(db, source.project, source.id));
  TRY(require_ready(db, *children.front().born_from));
  TRY_LET(metadata, database::read_metadata(db, source.id));
  TRY_LET(environment, database::read_environment(db, source.id));
  TRY_LET(rights, database::read_rights(db, source.id));
  TRY_LET(setup, database::read_setup(db, source.id));
  TRY_LET(secrets,
          request.inherit_secrets ? secrets_to_inherit(db, source.id) : std::vector<Attachment>());
  for (const Sandbox& child : children) {
    TRY(database::insert_sandbox(db, child, metadata, environment, std::nullopt));
    TRY(require_open_node(db, child.node.value()));
    TRY(database::write_setup(db, child.id, setup));
    TRY(database::write_policy(db, child.id, rights.policy));
    if (!secrets.empty())
      TRY(take_on_attachments(db, child, secrets, request.who, child.started_at));
    TRY(database::add_event(db, child.id.str(), "a fork of " + source.id.str(), child.started_at));
  }
  return database::charge_forks(db, source.project, children.size(), children.front().started_at);
}

Task<Result<CheckpointId>> origin_of_forks(const Parts& parts, const Sandbox& source,
                                           std::optional<CheckpointId> named) {
  if (!named) co_return co_await parts.present_of(source, Contents::full, Cause::fork);
  CO_TRY(parts.keyring->refuse_if_revoked(source.project));
  CO_TRY(co_await parts.database->read(
      [&](Connection& db) { return find_restorable(db, source, *named); }));
  co_return *named;
}

}  // namespace

Task<Result<Sandbox>> Sandboxes::create(ProjectId project, CreateSandbox request) {
  CO_TRY(check(request));
  std::vector<NodeId> refusers;
  std::optional<Error> refusal;  // Of the last of those.
  for (bool has_retried = false;;) {
    CO_TRY_LET(named, co_await resolve_template(parts_, project, request.template_name));
    const size_t refusals = refusers.size();
    const auto source = co_await sizes_.provide(project, std::move(named), request.size, refusers);
    if (!source && refusers.size() == refusals) co_return Failure(refusal.value_or(source.error()));

    Result<Sandbox> created = Failure(source ? Error() : source.error());
    if (source) {
      const Sandbox wish =
          new_sandbox(project, source->from, source->node, request.timeout, parts_.options.now());
      bool is_recorded = false;
      created = co_await start_new(parts_, wish, [&](Connection& db) {
        auto recorded =
            record_wish(db, wish, source->from, request, parts_.options.lifecycle.durable);
        is_recorded = recorded.has_value();
        return recorded;
      });
      if (created) co_return created;
      // A rebuild may let go of the checkpoint that was found, before the sandbox holds it.
      if (created.error().code == Code::not_found && !std::exchange(has_retried, true)) continue;
      if (!is_recorded || !another_node_may_do(created.error())) co_return created;
      refusers.push_back(source->node);
    }
    if (refusers.size() >= max_nodes_tried) co_return created;
    refusal = created.error();
  }
}

Task<Result<std::vector<Result<Sandbox>>>> Sandboxes::fork(ProjectId project, SandboxId id,
                                                           ForkSandbox request) {
  if (request.count < 1 || request.count > max_forks_at_once) {
    co_return fail(Code::invalid_argument, "count must be from 1 to {}", max_forks_at_once);
  }
  if (request.timeout) CO_TRY(check_timeout("timeout", *request.timeout));
  CO_TRY_LET(source, co_await parts_.find_at_rest(project, id));
  // It is counted again with the children, but by then there is a checkpoint.
  CO_TRY(co_await parts_.database->read([&](Connection& db) {
    return database::check_room_for(db, project, request.count, source.shape);
  }));
  CO_TRY_LET(checkpoint, co_await origin_of_forks(parts_, source, request.from));

  const Template original{.id = source.template_id,
                          .shape = source.shape,
                          .name = source.template_name,
                          .checkpoint = checkpoint};
  std::vector<Sandbox> children;
  std::vector<Claims::Hold> claims;
  const OnExit leave([reconciler = parts_.reconciler, &children] {
    for (const Sandbox& child : children) reconciler->end_awaiting(child.id);
  });
  while (children.size() < request.count) {
    CO_TRY_LET(node, co_await parts_.placer.for_template(original, {}));
    children.push_back(new_sandbox(project, original, node, request.timeout, parts_.options.now()));
    children.back().lifecycle = source.lifecycle;
    children.back().previews = source.previews;
    CO_TRY_LET(claim, parts_.reconciler->begin_awaiting(children.back().id));
    claims.push_back(claim);
  }
  if (parts_.closed) co_return stopping();
  CO_TRY(co_await parts_.database->write([&](Connection& db) -> Result<void> {
    for (const auto& claim : claims) TRY(parts_.claims->take(db, claim));
    return record_children(db, source, children, request);
  }));

  std::vector<Task<Outcome>> attempts;
  attempts.reserve(children.size());
  for (const Sandbox& child : children) attempts.push_back(parts_.reconciler->reconcile(child.id));
  std::vector<Result<Sandbox>> outcomes;
  outcomes.reserve(attempts.size());
  for (auto& attempt : attempts) outcomes.push_back(started(co_await std::move(attempt)));
  co_return outcomes;
}

}  // namespace airlock::control
