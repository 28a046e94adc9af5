#pragma once

#include <memory>

#include "node/instance.h"

namespace airlock::node {

// Until the instance hangs up: counts computing as use of it, and ends a VM whose guest has
// answered nothing for `hung_after`.
void keep_vigil(const Executor& executor, const std::shared_ptr<Instance>& instance,
                const LifecycleSettings& settings);

}  // namespace airlock::node
