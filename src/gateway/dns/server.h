#pragma once

#include <optional>
#include <string>

#include "gateway/shared.h"

// Answers the guest's DNS, to whichever address it was sent.
namespace airlock::gateway::dns {

// Nothing for what is not a query.
Task<std::optional<std::string>> answer(Shared& shared, std::string packet,
                                        egress::Transport transport);

Task<void> serve_stream(Shared& shared, net::Stream& guest);

}  // namespace airlock::gateway::dns
