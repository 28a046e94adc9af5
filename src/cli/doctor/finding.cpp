#include "cli/doctor/finding.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

const char* name_of(Verdict verdict) {
  constexpr std::array names = {"ok", "note", "warning", "failure"};
  return names.at(static_cast<size_t>(verdict));
}

}  // namespace

bool sandboxes_can_run(const Findings& findings) {
  return std::ranges::count(findings, Verdict::failure, &Finding::verdict) == 0;
}

std::string as_text(const Findings& findings) {
  std::string text;
  for (const auto& finding : findings) {
    text += fmt::format("{:<8} {:<16} {}\n", name_of(finding.verdict), finding.check,
                        printable(finding.detail));
    if (!finding.remedy.empty())
      text += fmt::format("{:<25} > {}\n", "", printable(finding.remedy));
  }
  return text + (sandboxes_can_run(findings)
                     ? "\nSandboxes can run on this host.\n"
                     : "\nSandboxes cannot run until each failure is mended.\n");
}

std::string as_json(const Findings& findings) {
  json::array checks;
  for (const auto& finding : findings) {
    json::object check{{"check", finding.check},
                       {"verdict", name_of(finding.verdict)},
                       {"detail", to_valid_utf8(finding.detail)}};
    if (!finding.remedy.empty()) check["remedy"] = to_valid_utf8(finding.remedy);
    checks.push_back(std::move(check));
  }
  const json::object report{{"sandboxesCanRun", sandboxes_can_run(findings)}, {"checks", checks}};
  return json::serialize(report) + "\n";
}

}  // namespace airlock::cli
