#pragma once

namespace airlock::cli {

// For a unit with Type=notify: see sd_notify(3). Anywhere else it does nothing.
void tell_systemd_ready();

}  // namespace airlock::cli
