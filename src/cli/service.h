#pragma once

#include <string>

#include "control/options.h"
#include "net/address.h"
#include "net/tls.h"
#include "node/node.h"
#include "supervisor/data_directory.h"

namespace airlock::cli {

// All that root has made ready.
struct ServiceParts {
  node::Config node;  // But for its client of the supervisor, which needs the event loop.
  supervisor::Started supervisor;
  net::Listener listener;
  std::string domain;
  net::TlsIdentity identity;
  control::Options control;
};

// Wires control, node and API together, and serves until a signal or `airlock stop` ends it.
Result<void> run_service(ServiceParts parts);

}  // namespace airlock::cli
