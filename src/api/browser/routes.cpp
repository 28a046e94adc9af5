#include "api/browser/routes.h"

#include "api/browser/actions.h"
#include "api/browser/driver.h"
#include "api/browser/replies.h"
#include "api/input.h"
#include "control/build/sizes.h"
#include "control/secrets/companions.h"
#include "control/secrets/secrets.h"

namespace airlock::api {
namespace {

using browser::Action;
using browser::Driver;
using browser::Verb;

// The value enters the companion only once the field's origin has been judged.
Task<Result<json::object>> fill(ControlCall& call, const SandboxId& owner, Driver& driver,
                                const Action& action) {
  CO_TRY_LET(found, co_await driver.ask(call_for(action), action.load_time));
  CO_TRY_LET(aim, browser::aim_in(found));
  CO_TRY_LET(value, co_await call.services.secrets.release_for_fill(
                        call.caller, owner, action.secret, aim.origin, aim.field));
  co_return co_await driver.ask(call_to_fill(action, aim.handle, value), action.load_time);
}

}  // namespace

Task<Result<Sandbox>> open_browser(ControlCall& call, SandboxId owner) {
  // This counts as a use of the sandbox. If it were paused for idleness, its browser would end.
  CO_TRY(co_await call.services.sandboxes.open(owner, node::Use::access));
  co_return co_await call.services.companions.open(call.project(), owner);
}

Task<Result<net::Response>> act_in_browser(ControlCall& call, const Sandbox& companion,
                                           const Action& action) {
  Driver driver(call.services, companion.id);
  auto asking = action.verb == Verb::fill ? fill(call, *companion.companion_of, driver, action)
                                          : driver.ask(call_for(action), action.load_time);
  CO_TRY_LET(reply, co_await std::move(asking));
  if (action.verb == Verb::screenshot) {
    CO_TRY_LET(png, browser::png_in(reply));
    co_return net::Response{200, {{"Content-Type", "image/png"}}, std::move(png)};
  }
  CO_TRY_LET(page, browser::page_in(reply));
  co_return json_response(200, std::move(page));
}

Task<Result<void>> drive_browser(ControlCall& call) {
  CO_TRY_LET(verb, browser::parse_verb(call.captures[1]));
  CO_TRY_LET(body, co_await call.client.read_json(browser::max_request_bytes));
  CO_TRY_LET(action, browser::parse_action(verb, body));
  CO_TRY_LET(owner, co_await call.sandbox());
  const auto companion = co_await open_browser(call, owner.id);
  if (!companion && control::is_being_prepared(companion.error())) {
    co_return co_await call.client.respond(template_preparing(companion.error()));
  }
  CO_TRY(companion);
  CO_TRY_LET(response,
             co_await call.client.while_present(act_in_browser(call, *companion, action)));
  co_return co_await call.client.respond(std::move(response));
}

Task<Result<void>> close_browser(ControlCall& call) {
  CO_TRY_LET(owner, sandbox_id(call.captures[0]));
  CO_TRY(co_await call.services.companions.close(call.project(), owner));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
