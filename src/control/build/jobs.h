#pragma once

#include <functional>
#include <list>

#include "base/condition.h"
#include "model/ids.h"

namespace airlock::control {

// Work on templates that goes on in the background.
class Jobs {
 public:
  // Is given a task that ends when the job is to, and must then clean up and end soon.
  using Work = std::function<Task<void>(Task<void> interruption)>;

  void start(const Executor& executor, TemplateId owner, Work work);

  // Interrupts those of a template, or all, and waits for them.
  Task<void> interrupt(std::optional<TemplateId> owner);

 private:
  struct Job {
    TemplateId owner;
    Work work;
    bool interrupted = false;
  };

  Task<void> run(std::list<Job>::iterator job);
  Task<void> until_interrupted(const Job& job);

  std::list<Job> jobs_;
  Condition changed_;
};

}  // namespace airlock::control
