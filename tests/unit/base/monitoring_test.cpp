#include "base/json.h"
#include "base/log_record.h"
#include "base/metrics.h"
#include "support/testing.h"

namespace airlock {
namespace {

using testing::HasSubstr;

TEST(Log, KeepsAnyTextOnOneLineOfJson) {
  const std::string hostile = "a\"\\\n\x1b\xff\u2028é";
  const log::Record record{
      "warn", hostile, {{"text", hostile}, {"empty", ""}, {"whole", int64_t{7}}, {"real", 0.25}}};
  const auto line = log::render(record, from_unix_ms(0), log::Format::json);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  const std::string shown = R"(a"\\n\x1b\xff\xe2\x80\xa8é)";
  const json::object expected = {{"time", "1970-01-01T00:00:00.000Z"},
                                 {"level", "warn"},
                                 {"message", shown},
                                 {"text", shown},
                                 {"whole", 7},
                                 {"real", 0.25}};
  EXPECT_EQ(must(parse_json_object(line)), expected);
  EXPECT_EQ(log::render(record, from_unix_ms(0), log::Format::text),
            "1970-01-01T00:00:00.000Z warn  " + shown + "\n");
}

TEST(Metrics, ACounterStartsWithWhatIsExpectedAndEscapesItsLabels) {
  metrics::Counter counter({"things_total", "Things.", {"kind"}}, {{"rare"}});
  counter.add({"a\"\\\n"}, 12'345'678'901);
  metrics::Page page;
  counter.add_to(page);
  EXPECT_EQ(page.text(), R"(# HELP things_total Things.
# TYPE things_total counter
things_total{kind="a\"\\\n"} 12345678901
things_total{kind="rare"} 0
)");
}

TEST(Metrics, ABucketCountsAllUpToAndWithItsBound) {
  metrics::Histogram histogram({"wait_seconds", "Waits."});
  for (const Duration each : {500ms, 750ms, 3'600'000ms}) histogram.observe({}, each);
  metrics::Page page;
  metrics::add_all(page);
  for (const char* line :
       {R"(bucket{le="0.25"} 0)", R"(bucket{le="0.5"} 1)", R"(bucket{le="1"} 2)",
        R"(bucket{le="300"} 2)", R"(bucket{le="+Inf"} 3)", "sum 3601.25", "count 3"}) {
    EXPECT_THAT(page.text(), HasSubstr(fmt::format("\nwait_seconds_{}\n", line)));
  }
}

}  // namespace
}  // namespace airlock
