#include "control/sandboxes.h"

#include "base/digest.h"
#include "control/lookups.h"
#include "control/networks.h"
#include "control/reconciler.h"
#include "database/accounts.h"
#include "database/sandboxes.h"
#include "model/egress/policy_json.h"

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
  return to_hex(sha256(text + json::serialize(to_json(request.network))));
}

Result<void> check(const CreateSandbox& request) {
  if (request.timeout) TRY(check_timeout("timeout", *request.timeout));
  if (request.idempotency_key) {
    TRY(check_idempotency_key("Idempotency-Key", *request.idempotency_key));
  }
  TRY(check_metadata("metadata", request.metadata));
  return check_environment("envVars", request.environment);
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
Result<Sandbox> record_wish(Connection& db, const Sandbox& sandbox, const CreateSandbox& request) {
  TRY_LET(project, database::find_project(db, sandbox.project.str()));
  if (!project) return fail(Code::unauthenticated, "the API key's project has been deleted");

  std::optional<database::Idempotency> idempotency;
  if (request.idempotency_key) {
    idempotency = {*request.idempotency_key, digest_of(request, sandbox.template_id)};
    TRY_LET(earlier, database::find_sandbox_by_key(db, sandbox.project, idempotency->key));
    if (earlier) return replay(*earlier, idempotency->request_digest);
  }
  TRY(database::insert_sandbox(db, sandbox, request.metadata, request.environment, idempotency));
  TRY(take_on_policy(db, sandbox, request.network, sandbox.started_at));
  return sandbox;
}

// The codes that tell a caller about its own request must not come from the node.
Failure start_failure(Error error) {
  const bool telling = error.code == Code::exhausted || error.code == Code::no_space ||
                       error.code == Code::timeout || error.code == Code::unavailable;
  if (!telling) error.code = Code::internal;
  return wrap(error, "start a sandbox");
}

std::string token_after(const Sandbox& sandbox) {
  return fmt::format("{}-{}", unix_ms(sandbox.started_at), sandbox.id.str());
}

Result<database::Listing> listing_of(const ListSandboxes& request) {
  if (request.limit == 0 || request.limit > max_sandboxes_per_page) {
    return fail(Code::invalid_argument, "limit must be from 1 to {}", max_sandboxes_per_page);
  }
  if (request.filter.metadata.size() > max_metadata_filters) {
    return fail(Code::invalid_argument, "metadata can filter by at most {} keys",
                max_metadata_filters);
  }
  TRY(check_metadata("metadata", request.filter.metadata));

  // The extra one shows whether another page follows.
  database::Listing listing{
      .filter = request.filter, .order = request.order, .limit = request.limit + 1};
  if (request.page_token.empty()) return listing;
  const auto parts = split(request.page_token, '-');
  const auto time = parse_integer<int64_t>(parts.front());
  const auto id = SandboxId::parse(parts.back());
  if (parts.size() != 2 || !time || !id) {
    return fail(Code::invalid_argument, "nextToken is not one that a listing gave");
  }
  listing.after = {from_unix_ms(*time), *id};
  return listing;
}

std::string_view plain_template_name(std::string_view name) {
  constexpr std::string_view default_tag = ":default";
  if (name.ends_with(default_tag)) name.remove_suffix(default_tag.size());
  return name == "e2bdev/base" ? "base" : name;
}

}  // namespace

Sandboxes::Sandboxes(std::shared_ptr<database::Database> database,
                     std::shared_ptr<Reconciler> reconciler, node::Service& node, Clock now)
    : database_(std::move(database)),
      reconciler_(std::move(reconciler)),
      node_(node),
      now_(std::move(now)) {}

Task<Result<Sandbox>> Sandboxes::create(ProjectId project, CreateSandbox request) {
  CO_TRY(check(request));
  CO_TRY_LET(source, co_await find_template(request.template_name));
  Sandbox wish{.id = SandboxId::generate(),
               .project = std::move(project),
               .template_id = source.id,
               .shape = source.shape,
               .access_token = generate_access_token(),
               .started_at = now_()};
  if (request.timeout) wish.deadline = wish.started_at + *request.timeout;

  // Nothing suspends between this check and the write, so end_all() misses no sandbox.
  if (closed_) co_return fail(Code::unavailable, "the server is stopping");
  CO_TRY(reconciler_->begin_awaiting(wish.id));
  const OnExit leave([reconciler = reconciler_, &wish] { reconciler->end_awaiting(wish.id); });
  CO_TRY_LET(recorded, co_await database_->write(
                           [&](Connection& db) { return record_wish(db, wish, request); }));
  if (recorded.id != wish.id) co_return recorded;

  const auto outcome = co_await reconciler_->reconcile(wish.id);
  if (!outcome) co_return start_failure(outcome.error());
  const std::optional<Sandbox>& sandbox = *outcome;
  if (sandbox && sandbox->is_running()) co_return *sandbox;
  co_return fail(Code::unavailable, "the sandbox ended as it started: {}",
                 sandbox ? sandbox->end_reason : "its VM failed to start");
}

Task<Result<SandboxDetail>> Sandboxes::get(ProjectId project, SandboxId id) {
  return database_->read([project, id](Connection& db) -> Result<SandboxDetail> {
    TRY_LET(sandbox, find_own_running(db, project, id));
    TRY_LET(metadata, database::read_metadata(db, id));
    return SandboxDetail{std::move(sandbox), std::move(metadata)};
  });
}

Task<Result<SandboxPage>> Sandboxes::list(ProjectId project, ListSandboxes request) {
  return database_->read([project, request](Connection& db) -> Result<SandboxPage> {
    TRY_LET(listing, listing_of(request));
    TRY_LET(found, database::list_running(db, project, listing));
    SandboxPage page;
    if (found.size() > request.limit) {
      found.pop_back();
      page.next_token = token_after(found.back());
    }
    for (Sandbox& sandbox : found) {
      TRY_LET(metadata, database::read_metadata(db, sandbox.id));
      page.sandboxes.push_back({std::move(sandbox), std::move(metadata)});
    }
    return page;
  });
}

Task<Result<Sandbox>> Sandboxes::connect(ProjectId project, SandboxId id,
                                         std::chrono::seconds timeout) {
  return move_deadline(std::move(project), std::move(id), timeout, Move::only_later);
}

Task<Result<Sandbox>> Sandboxes::set_timeout(ProjectId project, SandboxId id,
                                             std::chrono::seconds timeout) {
  return move_deadline(std::move(project), std::move(id), timeout, Move::either_way);
}

Task<Result<Sandbox>> Sandboxes::move_deadline(ProjectId project, SandboxId id,
                                               std::chrono::seconds timeout, Move move) {
  return database_->write(
      [project, id, timeout, move, now = now_()](Connection& db) -> Result<Sandbox> {
        TRY(check_timeout("timeout", timeout));
        TRY_LET(sandbox, find_own_running(db, project, id));
        const WallTime deadline = now + timeout;
        if (move == Move::either_way || (sandbox.deadline && *sandbox.deadline < deadline)) {
          TRY(database::set_deadline(db, id, deadline, now));
          sandbox.deadline = deadline;
        }
        return std::move(sandbox);
      });
}

Task<Result<void>> Sandboxes::kill(ProjectId project, SandboxId id) {
  CO_TRY(co_await database_->write([&, now = now_()](Connection& db) -> Result<void> {
    TRY_LET(sandbox, find_own(db, project, id));
    if (sandbox.wanted == Wanted::gone) return ended(sandbox);
    return database::want_gone(db, id, "it was killed", now);
  }));
  std::ignore = co_await reconciler_->reconcile(id, {.wanted_gone = true});
  co_return ok();
}

Task<Result<void>> Sandboxes::end_all() {
  closed_ = true;
  OnExit reopen([this] { closed_ = false; });
  CO_TRY_LET(
      doomed,
      co_await database_->write([now = now_()](Connection& db) -> Result<std::vector<Sandbox>> {
        TRY_LET(all, database::list_unended(db));
        for (const Sandbox& sandbox : all) {
          TRY(database::want_gone(db, sandbox.id, "the server was stopped", now));
        }
        return std::move(all);
      }));
  std::map<SandboxId, Task<Reconciler::Outcome>> attempts;
  for (const Sandbox& sandbox : doomed) {
    attempts.emplace(sandbox.id, reconciler_->reconcile(sandbox.id, {.wanted_gone = true}));
  }
  Result<void> result;
  for (auto& [id, attempt] : attempts) {
    const auto outcome = co_await std::move(attempt);
    if (!outcome && result) result = wrap(outcome.error(), "end sandbox {}", id.str());
  }
  if (result) reopen.dismiss();
  co_return result;
}

Task<Result<std::vector<SandboxEvent>>> Sandboxes::events(ProjectId project, SandboxId id) {
  return database_->read([project, id](Connection& db) -> Result<std::vector<SandboxEvent>> {
    TRY(find_own(db, project, id));
    return database::read_events(db, id);
  });
}

Task<Result<Sandbox>> Sandboxes::find(ProjectId project, SandboxId id) {
  return database_->read(
      [project, id](Connection& db) { return find_own_running(db, project, id); });
}

Task<Result<Sandbox>> Sandboxes::find_by_id(SandboxId id) {
  return database_->read([id](Connection& db) -> Result<Sandbox> {
    TRY_LET(sandbox, database::find_sandbox(db, id));
    if (!sandbox) return missing(id);
    return require_running(std::move(*sandbox));
  });
}

Task<Result<Sandbox>> Sandboxes::find_by_token(std::string access_token) {
  return database_->read([access_token](Connection& db) -> Result<Sandbox> {
    TRY_LET(sandbox, database::find_sandbox_by_token(db, access_token));
    if (!sandbox) return fail(Code::not_found, "the sandbox of this access token was not found");
    return require_running(std::move(*sandbox));
  });
}

Task<Result<Sandbox>> Sandboxes::find_by_token_that(
    std::function<bool(const std::string&)> matches) {
  CO_TRY_LET(all, co_await database_->read(&database::list_unended));
  for (const Sandbox& sandbox : all) {
    if (sandbox.is_running() && matches(sandbox.access_token)) co_return sandbox;
  }
  co_return fail(Code::not_found, "the sandbox of this signature was not found");
}

Task<Result<std::unique_ptr<channel::Stream>>> Sandboxes::open(SandboxId id) {
  return node_.open(std::move(id));
}

Task<Result<node::Status>> Sandboxes::node_status() { return node_.status(); }

Task<Result<Template>> Sandboxes::find_template(std::string name) {
  CO_TRY_LET(status, co_await node_.status());
  if (status.unready) co_return fail(Code::unavailable, "{}", *status.unready);
  std::vector<std::string> names;
  for (const Template& known : status.templates) {
    names.push_back(known.id.str());
    if (known.id.str() == plain_template_name(name)) co_return known;
  }
  co_return fail(Code::not_found, "template \"{}\" was not found; there is: {}",
                 printable(name, 64), join(names, ", "));
}

}  // namespace airlock::control
