#include <algorithm>

#include "kms/subjects.h"
#include "support/async_test.h"

namespace airlock::vault {
namespace {

const auto is_revoked = FailsWith(Code::forbidden, "");
const auto is_no_revocation = FailsWith(Code::unavailable, "");

// A key of the service's, and one of ours that it has wrapped.
struct Sample {
  std::shared_ptr<Kms> kms;
  std::string key, plain, wrapped;

  Task<Result<std::string>> wrap() const { return kms->wrap(key, plain, "project a"); }
  Task<Result<std::string>> unwrap() const { return kms->unwrap(key, wrapped, "project a"); }
  Task<bool> opens() const { co_return must(co_await unwrap()) == plain; }
};

Task<Sample> sample_of(Subject& subject, std::string key = "") {
  Sample sample{.kms = co_await subject.open(), .plain = random_bytes(32)};
  if (key.empty()) key = co_await subject.make_key();
  sample.key = key;
  sample.wrapped = must(co_await sample.wrap());
  co_return sample;
}

template <class Body>
void on_launched(const char* name, Body body) {
  if (LaunchedSubject::launcher() == nullptr) GTEST_SKIP() << "needs Vault and moto";
  LaunchedSubject subject(name);
  run_loop(fail_if_hung(body(subject)));
}

#define ON(suite, service, name)                           \
  Task<void> suite##name(LaunchedSubject& subject);        \
  TEST(suite, name) { on_launched(service, suite##name); } \
  Task<void> suite##name(LaunchedSubject& subject)

#define SERVICES_CONTRACT(name)                       \
  Task<void> name(LaunchedSubject& subject);          \
  TEST(OnVault, name) { on_launched("vault", name); } \
  TEST(OnMoto, name) { on_launched("aws", name); }    \
  Task<void> name(LaunchedSubject& subject)

#define CONTRACT(name)                                \
  Task<void> name(Subject& subject);                  \
  TEST(OnKeyFile, name) {                             \
    LocalSubject subject;                             \
    run_loop(fail_if_hung(name(subject)));            \
  }                                                   \
  TEST(OnVault, name) { on_launched("vault", name); } \
  TEST(OnMoto, name) { on_launched("aws", name); }    \
  Task<void> name(Subject& subject)

CONTRACT(UnwrapsWhatItWrappedIntoPrintableText) {
  const Sample sample = co_await sample_of(subject);
  EXPECT_TRUE(co_await sample.opens());
  EXPECT_TRUE(std::ranges::all_of(sample.wrapped, [](char c) { return c > ' ' && c <= '~'; }));
  EXPECT_NE(must(co_await sample.wrap()), sample.wrapped);
}

CONTRACT(AnotherContextOrDamageOpensNothingAndIsNoRevocation) {
  Sample sample = co_await sample_of(subject);
  for (const char* context : {"project b", ""}) {
    EXPECT_THAT(co_await sample.kms->unwrap(sample.key, sample.wrapped, context), is_no_revocation);
  }
  char& late = sample.wrapped[sample.wrapped.size() - 8];
  late = late == '0' ? '1' : '0';
  EXPECT_THAT(co_await sample.unwrap(), is_no_revocation);
  sample.wrapped = "nonsense";
  EXPECT_THAT(co_await sample.unwrap(), is_no_revocation);
}

Task<void> revoke_and_enable(Subject& subject, std::string how) {
  const Sample sample = co_await sample_of(subject);
  const Sample neighbour = co_await sample_of(subject);
  co_await subject.revoke(sample.key, how);
  EXPECT_THAT(co_await sample.unwrap(), is_revoked);
  // What Vault disables is a version, and it wraps with the next.
  if (!sample.wrapped.starts_with("vault:") || how != "disabled") {
    EXPECT_THAT(co_await sample.wrap(), is_revoked);
  }
  EXPECT_TRUE(co_await neighbour.opens());
  co_await subject.enable(sample.key);
  EXPECT_TRUE(co_await sample.opens());
  EXPECT_TRUE(co_await sample.wrap());
}

CONTRACT(ADisabledKeyIsRevokedUntilItIsEnabled) { return revoke_and_enable(subject, "disabled"); }

SERVICES_CONTRACT(ADeletedKeyIsRevokedUntilItIsRestored) {
  return revoke_and_enable(subject, "deleted");
}

SERVICES_CONTRACT(ADeniedKeyIsRevokedUntilItIsAllowed) {
  return revoke_and_enable(subject, "denied");
}

CONTRACT(AnOutageIsNoRevocationAndLosesNothing) {
  const Sample sample = co_await sample_of(subject);
  co_await subject.set_down(true);
  EXPECT_THAT(co_await sample.unwrap(), is_no_revocation);
  EXPECT_THAT(co_await sample.wrap(), is_no_revocation);
  co_await subject.set_down(false);
  EXPECT_TRUE(co_await sample.opens());
}

SERVICES_CONTRACT(AnExpiredLoginIsNoRevocationEvenOfADeniedKey) {
  Sample sample = co_await sample_of(subject);
  sample.kms = co_await subject.open_with("expired_login");
  EXPECT_THAT(co_await sample.unwrap(), is_no_revocation);
  EXPECT_THAT(co_await sample.wrap(), is_no_revocation);
  co_await subject.revoke(sample.key, "denied");
  EXPECT_THAT(co_await sample.unwrap(), is_no_revocation);
}

CONTRACT(WhatIsWrappedAgainAfterARotationOutlivesTheOldVersion) {
  Sample sample = co_await sample_of(subject);
  co_await subject.rotate(sample.key);
  EXPECT_TRUE(co_await sample.opens());
  sample.wrapped = must(co_await sample.wrap());
  co_await subject.retire_old_versions(sample.key);
  EXPECT_TRUE(co_await sample.opens());
}

ON(OnVault, "vault", MakesNoKeyEvenWithALoginThatMay) {
  Sample sample = co_await sample_of(subject);
  sample.kms = co_await subject.open_with("root_login");
  co_await subject.revoke(sample.key, "deleted");
  EXPECT_THAT(co_await sample.wrap(), FailsWith(Code::forbidden, "does not exist"));
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::forbidden, "does not exist"));
}

ON(OnVault, "vault", ANameAloneIsUnderTransit) {
  Sample sample = co_await sample_of(subject);
  sample.key.erase(0, std::string_view("transit/").size());
  EXPECT_TRUE(co_await sample.opens());
}

ON(OnVault, "vault", AKeyIsRevokedWithItsMount) {
  const std::string key = subject.bare(co_await subject.perform("make_key", "other"));
  const Sample sample = co_await sample_of(subject, key);
  co_await subject.perform("unmount", "other");
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::forbidden, "mount"));
}

ON(OnVault, "vault", ReadsTheTokenFileForEachCall) {
  const TemporaryFolder folder;
  const KmsSettings settings{.vault = {.token_file = folder / "token"}};
  const auto put = [&](const std::string& text) {
    must(replace_file(folder / "token", text, 0600, Durability::survives_process));
  };
  const Variables good = co_await subject.variables_of("login");
  Sample sample = co_await sample_of(subject);
  sample.kms = open_service("vault", settings, good);
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::unavailable, "token_file"));
  put("not-a-token");
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::unavailable, "not valid"));
  put(good.at("VAULT_TOKEN") + "\n");
  EXPECT_TRUE(co_await sample.opens());
}

ON(OnMoto, "aws", ABadSignatureIsNoRevocation) {
  Sample sample = co_await sample_of(subject);
  Variables variables = co_await subject.variables_of("login");
  variables["AWS_SECRET_ACCESS_KEY"] += "x";
  sample.kms = open_service("aws", {}, variables);
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::unavailable, "403"));
}

ON(OnMoto, "aws", TheKeyThatWrappedOpensAfterAnAliasOrTheRegionHasChanged) {
  const std::string first = co_await subject.make_key();
  const std::string second = co_await subject.make_key();
  const std::string alias =
      subject.bare(co_await subject.perform("make_alias", subject.full(first)));
  Sample old = co_await sample_of(subject, alias);
  co_await subject.perform("move_alias", subject.full(alias), subject.full(second));
  const Sample rewrapped = co_await sample_of(subject, alias);

  Variables variables = co_await subject.variables_of("login");
  variables["AWS_REGION"] = "us-west-2";
  old.kms = open_service("aws", {}, variables);
  EXPECT_TRUE(co_await old.opens());
  EXPECT_THAT(co_await old.wrap(), FailsWith(Code::unavailable, "no such key or alias"));

  co_await subject.revoke(first, "disabled");
  EXPECT_THAT(co_await old.unwrap(), is_revoked);
  EXPECT_TRUE(co_await rewrapped.opens());
}

ON(OnMoto, "aws", AKeyThatIsGoneIsRevoked) {
  Sample sample = co_await sample_of(subject);
  sample.key.back() = sample.key.back() == '0' ? '1' : '0';
  EXPECT_THAT(co_await sample.unwrap(), FailsWith(Code::forbidden, "does not exist"));
}

}  // namespace
}  // namespace airlock::vault
