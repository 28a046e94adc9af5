#pragma once

#include "api/control_routes.h"

// A sandbox's browser, which runs in its companion. docs/browser.md describes the actions.
namespace airlock::api {

Task<Result<void>> drive_browser(ControlCall& call);
Task<Result<void>> close_browser(ControlCall& call);

}  // namespace airlock::api
