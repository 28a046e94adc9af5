#include "control/step_report.h"

#include "base/log_record.h"
#include "base/metrics.h"
#include "model/milestone.h"

namespace airlock::control {
namespace {

metrics::Counter milestones({"airlock_sandbox_events_total",
                             "Sandboxes that began or ceased to run, and why.",
                             {"event", "cause"}},
                            usual_milestones());
metrics::Histogram step_times({"airlock_step_duration_seconds",
                               "Time that a node took to do something to a sandbox.",
                               {"step"}});
metrics::Counter failed_steps({"airlock_step_failures_total", "Steps that failed.", {"step"}},
                              {{"start"}, {"pause"}, {"resume"}, {"recover"}, {"destroy"}});

// Empty for those that only record a wish.
std::string_view name_of(Step step) {
  switch (step) {
    case Step::start: return "start";
    case Step::pause:
    case Step::move: return "pause";
    case Step::resume: return "resume";
    case Step::salvage:
    case Step::fall_back: return "recover";
    case Step::release:
    case Step::destroy: return "destroy";
    default: return "";
  }
}

void report(const Milestone& milestone, const Sandbox& before, const Sandbox& after) {
  const auto& [event, cause, reason] = milestone;
  milestones.add({event, cause});
  const auto& node = before.node ? before.node : after.node;
  log::write({event == "crashed" ? "warn" : "info",
              fmt::format("sandbox {} {}: {}", after.id.str(), event, reason),
              {{"event", std::string(event)},
               {"cause", std::string(cause)},
               {"reason", reason},
               {"sandbox", after.id.str()},
               {"project", after.project.str()},
               {"template", after.template_id.str()},
               {"node", node ? node->str() : ""}}});
}

}  // namespace

void report_step(Step step, const Sandbox& before, const Result<std::optional<Sandbox>>& after,
                 Duration took) {
  if (const auto name = name_of(step); !name.empty()) {
    if (after) {
      step_times.observe({name}, took);
    } else {
      failed_steps.add({name});
    }
  }
  if (!after || !*after) return;
  if (const auto milestone = milestone_between(before, **after))
    report(*milestone, before, **after);
}

}  // namespace airlock::control
