#include "model/account.h"
#include "model/limits.h"
#include "support/testing.h"

namespace airlock {
namespace {

auto refused(const char* text) { return FailsWith(Code::invalid_argument, text); }

Metadata numbered(size_t count) {
  Metadata pairs;
  while (pairs.size() < count) pairs.emplace(std::to_string(pairs.size()), "");
  return pairs;
}

TEST(Limits, MetadataIsAcceptedUpToEachLimit) {
  EXPECT_TRUE(check_metadata("m", numbered(max_metadata_pairs)));
  EXPECT_TRUE(check_metadata("m", {{"k", std::string(max_metadata_bytes - 1, 'v')}}));
  EXPECT_THAT(check_metadata("m", numbered(max_metadata_pairs + 1)), refused("m has 257"));
  EXPECT_THAT(check_metadata("m", {{"k", std::string(max_metadata_bytes, 'v')}}),
              refused("128 KiB"));
  EXPECT_THAT(check_metadata("m", {{std::string(1025, 'k'), ""}}), refused("1024 bytes"));
  EXPECT_THAT(check_metadata("m", {{"k", "\xff"}}), refused("UTF-8"));
}

TEST(Limits, AnEnvironmentMustBeOneThatLinuxCanPassOn) {
  EXPECT_TRUE(check_environment("e", {{"A", std::string(max_variable_bytes - 2, 'v')}}));
  EXPECT_THAT(check_environment("e", {{"A", std::string(max_variable_bytes - 1, 'v')}}),
              refused("Linux"));
  EXPECT_THAT(check_environment("e", {{"", "v"}}), refused("empty name"));
  EXPECT_THAT(check_environment("e", {{"A=secret", ""}}), refused("begins \"A\" must not"));
  EXPECT_THAT(check_environment("e", {{"A", std::string(1, '\0')}}), refused("NUL"));
  EXPECT_THAT(check_environment("e", numbered(max_environment_variables + 1)), refused("4096"));
}

TEST(Limits, TimeoutsAndIdempotencyKeysHaveBounds) {
  EXPECT_TRUE(check_timeout("t", 0s));
  EXPECT_TRUE(check_timeout("t", max_sandbox_timeout));
  EXPECT_THAT(check_timeout("t", -1s), refused("t must"));
  EXPECT_THAT(check_timeout("t", std::chrono::seconds::max()), refused("t must"));
  EXPECT_TRUE(check_idempotency_key("k", std::string(255, 'a')));
  for (const std::string& key : {std::string(), std::string(256, 'a'), std::string("a b")}) {
    EXPECT_THAT(check_idempotency_key("k", key), refused("k must"));
  }
}

TEST(Accounts, KeysHaveTheFormThatE2bClientsAskFor) {
  EXPECT_THAT(generate_api_key(), testing::MatchesRegex("e2b_[0-9a-f]{40}"));
  EXPECT_NE(generate_api_key(), generate_api_key());
  EXPECT_EQ(hint_of_key("e2b_0123456789abcdef"), "e2b_0123...cdef");
}

TEST(Accounts, NamesAreSafeInAPathAndOnATerminal) {
  EXPECT_TRUE(check_account_name("name", "team-a_1"));
  for (const char* name : {"", "-a", "A", "a/b", "a b"}) {
    EXPECT_THAT(check_account_name("name", name), refused("name must")) << name;
  }
  EXPECT_TRUE(check_key_name("Zo\u00eb's laptop"));
  EXPECT_THAT(check_key_name("\x1b[2J"), refused("one line"));
}

}  // namespace
}  // namespace airlock
