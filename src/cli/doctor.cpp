#include "cli/doctor.h"

#include "base/file.h"
#include "cli/doctor/production.h"
#include "cli/doctor/readiness.h"

namespace airlock::cli {

Result<int> doctor(const Layout& layout, bool json) {
  auto findings = judge_readiness(examine_readiness(layout));
  for (auto& finding : judge_for_production(read_kernel_facts()))
    findings.push_back(std::move(finding));
  TRY(write_all(STDOUT_FILENO, json ? as_json(findings) : as_text(findings)));
  return sandboxes_can_run(findings) ? 0 : 1;
}

}  // namespace airlock::cli
