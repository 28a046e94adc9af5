#pragma once

#include <string>
#include <vector>

namespace airlock::cli {

enum class Verdict {
  ok,
  note,     // Worth knowing, or could not be found out.
  warning,  // Sandboxes run, but slower or less safely than they could.
  failure,  // Sandboxes cannot run.
};

struct Finding {
  std::string check;  // A stable name, for scripts.
  Verdict verdict = Verdict::ok;
  std::string detail;
  std::string remedy = {};  // NOLINT(readability-redundant-member-init): so it may be left out
};

using Findings = std::vector<Finding>;

bool sandboxes_can_run(const Findings& findings);

std::string as_text(const Findings& findings);
std::string as_json(const Findings& findings);

}  // namespace airlock::cli
