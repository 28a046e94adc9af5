#include "cli/client/secrets.h"

#include "support/testing.h"

namespace airlock::cli {
namespace {

std::string sent_for(const TermOptions& options) {
  return json::serialize(must(terms_of(options, *parse_rfc3339("2030-01-02T03:04:05Z"))));
}

TEST(SecretTerms, ThoseNotGivenAreNotSent) {
  EXPECT_EQ(sent_for({}), "{}");
  EXPECT_EQ(sent_for({.hosts = {"a.test", "b.test"}, .basic_user = ""}),
            R"({"hosts":["a.test","b.test"],"basicUser":""})");
}

TEST(SecretTerms, OnlyItsOwnWordLiftsALimit) {
  EXPECT_EQ(sent_for({.methods = {"any"}, .paths = {"/"}, .rates = {"none"}}),
            R"({"paths":[],"methods":[],"rateLimits":[]})");
  // As from a shell variable that was never set. The server refuses these.
  EXPECT_EQ(sent_for({.hosts = {""}, .methods = {""}}), R"({"hosts":[""],"methods":[""]})");
}

TEST(SecretTerms, AnExpiryIsATimeADateAPeriodOrNever) {
  for (const auto& [typed, sent] :
       {std::pair("2031-01-01T02:00:00+02:00", "2031-01-01T00:00:00"),
        std::pair("2031-05-06", "2031-05-06T00:00:00"), std::pair("1h30m", "2030-01-02T04:34:05"),
        std::pair("never", "\"never\"")}) {
    EXPECT_THAT(sent_for({.expires = typed}), testing::HasSubstr(sent));
  }
  for (const char* typed : {"", "0", "12", "soon", "2031-13-01"}) {
    EXPECT_THAT(terms_of({.expires = typed}, wall_now()),
                FailsWith(Code::invalid_argument, "--expires"));
  }
}

}  // namespace
}  // namespace airlock::cli
