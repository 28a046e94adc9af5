#include "control/build/jobs.h"

#include <algorithm>

#include "base/log.h"

namespace airlock::control {

void Jobs::start(const Executor& executor, TemplateId owner, Work work) {
  spawn(executor, run(jobs_.insert(jobs_.end(), {std::move(owner), std::move(work)})));
}

Task<void> Jobs::until_interrupted(const Job& job) {
  while (!job.interrupted) co_await changed_.wait();
}

Task<void> Jobs::run(std::list<Job>::iterator job) {
  try {
    co_await job->work(until_interrupted(*job));
  } catch (const std::exception& exception) {
    log::error("template {}: {}", job->owner.str(), exception.what());
  }
  jobs_.erase(job);
  changed_.notify_all();
}

Task<void> Jobs::interrupt(std::optional<TemplateId> owner) {
  const auto is_meant = [&](const Job& job) { return !owner || job.owner == *owner; };
  while (std::ranges::any_of(jobs_, is_meant)) {
    bool is_news = false;
    for (Job& job : jobs_) is_news |= is_meant(job) && !std::exchange(job.interrupted, true);
    if (is_news) changed_.notify_all();
    co_await changed_.wait();
  }
}

}  // namespace airlock::control
