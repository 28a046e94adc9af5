#include "cli/client/templates/transcript.h"

#include "support/testing.h"

namespace airlock::cli {
namespace {

constexpr auto headline = "step 1 (line 2: RUN make): exit status 2";

json::value entry(std::string_view message, std::string_view level = "info") {
  return json::object{{"message", message}, {"level", level}};
}

// All that is printed of a build that logs these lines and then fails, quoting "cc" and "no file".
std::string printed_after(const json::array& lines) {
  const BuildPlan plan{.step_labels = {"line 2: RUN make"}};
  const json::value reason =
      json::object{{"step", "1"}, {"message", fmt::format("{}\ncc\nno file", headline)}};
  Transcript transcript;
  std::string printed = transcript.take(lines, nullptr);
  printed += transcript.take(json::array(1, entry(headline, "error")), reason);
  return printed + transcript.failure(plan, reason).message;
}

TEST(Transcript, ShowsAFailedStepAndItsOutputOnce) {
  EXPECT_EQ(printed_after({entry("cc"), entry("no file")}),
            fmt::format("cc\nno file\nthe build failed: {}", headline));
}

TEST(Transcript, QuotesTheOutputThatAFullLogLeftOut) {
  EXPECT_EQ(printed_after({entry("cc"), entry("the log is full", "warn")}),
            fmt::format("cc\nthe log is full\nthe build failed: {}\ncc\nno file", headline));
}

TEST(Transcript, DisarmsWhatAGuestPrints) {
  EXPECT_EQ(Transcript().take(json::array(1, entry("10%\r\x1b[2Jdone")), nullptr),
            "\\x1b[2Jdone\n");
}

}  // namespace
}  // namespace airlock::cli
