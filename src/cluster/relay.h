#pragma once

#include "cluster/link.h"

// A call to a guest, carried on from its node to control. Frames pass as they are. If the guest's
// end fails, the node sends an empty message and then the error, so that control has the reason.
namespace airlock::cluster {

// The node's half. It ends with either stream.
Task<void> relay(channel::Stream& control, channel::Stream& guest);

// Control's half.
StreamPtr relayed(StreamPtr link);

}  // namespace airlock::cluster
