#include "model/milestone.h"

#include <gtest/gtest.h>

#include "model/transitions.h"

namespace airlock {
namespace {

class Milestones : public testing::Test {
 protected:
  // Since the last call.
  std::string told() {
    const auto milestone = milestone_between(std::exchange(before, sandbox), sandbox);
    now += 1s;
    return milestone ? fmt::format("{} {}", milestone->event, milestone->cause) : "";
  }

  Sandbox sandbox{.id = SandboxId::generate(),
                  .project = ProjectId::generate(),
                  .template_id = TemplateId::generate(),
                  .state = SandboxState::running};
  Sandbox before = sandbox;
  const CheckpointId head = CheckpointId::generate();
  WallTime now = from_unix_ms(1'800'000'000'000);
};

TEST_F(Milestones, ARecoveryIsToldFromALaterResume) {
  record_crash(sandbox, head, "its VM died: a panic", now);
  EXPECT_EQ(told(), "crashed vm_died");
  record_resumed(sandbox, head, Contents::disk, now);
  EXPECT_EQ(told(), "resumed recovery");
  wish_paused(sandbox, {.reason = "it was idle"});
  EXPECT_EQ(told(), "");
  record_paused(sandbox, head, now);
  EXPECT_EQ(told(), "paused idle");
  record_resumed(sandbox, head, Contents::full, now);
  EXPECT_EQ(told(), "resumed request");
}

TEST_F(Milestones, ARollbackIsNotToldAsOneThatFailed) {
  wish_rolled_back(sandbox, head, now);
  record_paused(sandbox, CheckpointId::generate(), now);
  EXPECT_EQ(told(), "paused rollback");
  record_resumed(sandbox, head, Contents::full, now);
  EXPECT_EQ(told(), "resumed rollback");
}

TEST_F(Milestones, AMoveIsToldAsADrainAndAnUnknownReasonAsOther) {
  wish_moved(sandbox);
  record_paused(sandbox, head, now);
  EXPECT_EQ(told(), "paused drain");
  sandbox.state = SandboxState::ended;
  sandbox.end_reason = "a later release had its reasons";
  EXPECT_EQ(told(), "ended other");
}

}  // namespace
}  // namespace airlock
