#pragma once

#include "api/browser/actions.h"
#include "api/control_routes.h"

// A sandbox's browser, which runs in its companion. docs/browser.md describes the actions.
namespace airlock::api {

// The companion of a running sandbox, which is started if there is none.
Task<Result<Sandbox>> open_browser(ControlCall& call, SandboxId owner);

// Gives a PNG for a screenshot, and JSON otherwise.
Task<Result<net::Response>> act_in_browser(ControlCall& call, const Sandbox& companion,
                                           const browser::Action& action);

Task<Result<void>> drive_browser(ControlCall& call);
Task<Result<void>> close_browser(ControlCall& call);

}  // namespace airlock::api
