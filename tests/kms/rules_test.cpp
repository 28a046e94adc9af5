#include "kms/subjects.h"
#include "vault/kms/aws_rules.h"
#include "vault/kms/transit_rules.h"

namespace airlock::vault {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr auto arn = "arn:aws:kms:ap-south-1:111122223333:key/1234";

net::Response aws_error(int status, std::string_view type) {
  return {status, {}, json::serialize(json::object{{"__type", type}, {"message", "token hush"}})};
}

net::Response vault_error(int status, std::string_view text) {
  json::object body;
  body["errors"].emplace_array().emplace_back(text);
  return {status, {}, json::serialize(body)};
}

std::vector<net::Response> pages_of_proxies() {
  std::vector<net::Response> pages;
  for (const int status : {307, 400, 401, 403, 404, 429, 502}) {
    for (const char* body :
         {"", "permission denied", "<h1>AccessDeniedException: encryption key not found</h1>",
          "<Error><Code>AccessDenied</Code></Error>", R"({"message": "permission denied"})", "[]",
          R"({"errors": []})", R"({"errors": "permission denied", "__type": 1})"}) {
      pages.push_back({status, {}, body});
    }
  }
  return pages;
}

TEST(AwsAnswers, OnlyDisabledDeletedAndDeniedAreRevocations) {
  for (const char* type : {"DisabledException", "AccessDeniedException", "NotFoundException",
                           "com.amazonaws.kms#DisabledException"}) {
    EXPECT_THAT(read_aws_answer(aws_error(400, type), arn), FailsWith(Code::forbidden, "")) << type;
    for (const int status : {403, 404, 500}) {
      EXPECT_THAT(read_aws_answer(aws_error(status, type), arn), FailsWith(Code::unavailable, ""));
    }
  }
  for (const char* type :
       {"ExpiredTokenException", "UnrecognizedClientException", "InvalidSignatureException",
        "IncompleteSignatureException", "ThrottlingException", "KMSInternalException",
        "KMSInvalidStateException", "KeyUnavailableException", "DependencyTimeoutException",
        "InvalidCiphertextException", "IncorrectKeyException", "UnheardOfException"}) {
    const auto answer = read_aws_answer(aws_error(400, type), arn);
    ASSERT_THAT(answer, FailsWith(Code::unavailable, type));
    EXPECT_THAT(answer.error().message, Not(HasSubstr("hush")));
  }
  for (const auto& page : pages_of_proxies()) {
    EXPECT_THAT(read_aws_answer(page, arn), FailsWith(Code::unavailable, "")) << page.body;
  }
}

TEST(AwsAnswers, AMissingNameThatDependsOnOurSettingsIsNoRevocation) {
  for (const char* key : {"1234", "alias/a", "arn:aws:kms:ap-south-1:111122223333:alias/a"}) {
    EXPECT_THAT(read_aws_answer(aws_error(400, "NotFoundException"), key),
                FailsWith(Code::unavailable, "no such key"));
  }
}

TEST(AwsAnswers, AStateThatPassesByItselfIsNoRevocation) {
  for (const char* state :
       {"Disabled", "PendingDeletion", "PendingReplicaDeletion", "PendingImport"}) {
    EXPECT_THAT(check_key_state(state), FailsWith(Code::forbidden, "")) << state;
  }
  for (const char* state : {"Enabled", "Creating", "Updating", "Unavailable", "New", ""}) {
    EXPECT_TRUE(check_key_state(state)) << state;
  }
}

TEST(AwsPlaces, TheRegionOfAnArnWins) {
  const AwsLogin login{.region = "eu-west-1"};
  EXPECT_EQ(must(place_of("alias/a", login)).url, "https://kms.eu-west-1.amazonaws.com");
  EXPECT_EQ(must(place_of(arn, login)).host, "kms.ap-south-1.amazonaws.com");
  EXPECT_EQ(must(place_of("arn:aws-cn:kms:cn-north-1:1:key/1", {})).host,
            "kms.cn-north-1.amazonaws.com.cn");
  const auto own = must(place_of(arn, {.endpoint = "http://127.0.0.1:5/"}));
  EXPECT_EQ(own.region + " " + own.host, "ap-south-1 127.0.0.1:5");
}

TEST(AwsPlaces, ANameCannotChooseTheHost) {
  for (const char* key : {"", "a b", "arn:aws:s3:::b/c", "arn:aws:kms:a.example/:1:key/1"}) {
    EXPECT_THAT(place_of(key, {.region = "a"}), FailsWith(Code::invalid_argument, "ARN")) << key;
  }
  EXPECT_THAT(place_of("arn:aws:kms:a/:1:key/1", {}), FailsWith(Code::unavailable, "region"));
  EXPECT_THAT(place_of("alias/a", {}), FailsWith(Code::unavailable, "AWS_REGION"));
  EXPECT_THAT(place_of(arn, {.endpoint = "http://a/b"}), FailsWith(Code::unavailable, "no path"));
}

TEST(TransitAnswers, OnlyWhatIsSaidOfTheKeyIsARevocation) {
  using enum Meaning;
  const std::vector<std::tuple<int, const char*, Meaning>> table = {
      {400, "encryption key not found", revoked},
      {400, "unknown key type airlock-makes-no-keys", revoked},
      {400, "refusing to use soft-deleted key", revoked},
      {400, "ciphertext or signature version is disallowed by policy (too old)", revoked},
      {403, "1 error occurred:\n\t* permission denied\n\n", revoked_if_login_is_good},
      {404, R"(no handler for route "a/decrypt/b". route entry not found.)",
       revoked_if_login_is_good},
      {404, R"(no handler for route "a/decrypt/b". route entry is tainted.)", outage},
      {400, "cipher: message authentication failed", outage},
      {400, "invalid ciphertext: version is too new", outage},
      {412, "required index state not present", outage},
      {429, "rate limit quota exceeded", outage},
      {500, "storage: permission denied", outage},
      {503, "Vault is sealed", outage},
  };
  for (const auto& [status, text, meaning] : table) {
    EXPECT_EQ(read_transit_refusal(vault_error(status, text), {}).meaning, meaning) << text;
  }
  for (const auto& page : pages_of_proxies()) {
    EXPECT_EQ(read_transit_refusal(page, {}).meaning, outage) << page.body;
    EXPECT_FALSE(shows_good_login(page));
  }
}

TEST(TransitAnswers, AreQuotedUnlessTheyEchoASecret) {
  EXPECT_THAT(read_transit_refusal(vault_error(503, "is\n\tsealed\n"), {"hush", ""}).why,
              testing::EndsWith("503: is sealed"));
  EXPECT_THAT(read_transit_refusal(vault_error(500, "token hush"), {"hush"}).why,
              testing::EndsWith("500"));
}

TEST(TransitAnswers, OnlyATokensRecordShowsAGoodLogin) {
  EXPECT_TRUE(shows_good_login({200, {}, R"({"data": {"type": "batch"}})"}));
  EXPECT_FALSE(shows_good_login({200, {}, "<h1>Please log in</h1>"}));
  EXPECT_FALSE(shows_good_login({200, {}, "{}"}));
}

TEST(TransitTargets, StayUnderTheirMount) {
  EXPECT_EQ(must(transit_target("a", "encrypt")), "/v1/transit/encrypt/a");
  EXPECT_EQ(must(transit_target("team/keys/A.b", "decrypt")), "/v1/team/keys/decrypt/A.b");
  for (const char* key : {"", "/a", "a/", "a//b", "../a", "a/..", "a?b", "a%2fb", "a b", "a\n"}) {
    EXPECT_THAT(transit_target(key, "encrypt"), FailsWith(Code::invalid_argument, "")) << key;
  }
}

TEST(Logins, SettingsWinAndAreNotMixedWithTheEnvironmentsCredentials) {
  const auto variable = environment_of({{"AWS_ACCESS_KEY_ID", "theirs"},
                                        {"AWS_SECRET_ACCESS_KEY", "their-secret\n"},
                                        {"AWS_SESSION_TOKEN", "session"},
                                        {"AWS_DEFAULT_REGION", "there"},
                                        {"AWS_ENDPOINT_URL", "http://any"},
                                        {"AWS_ENDPOINT_URL_KMS", "http://kms"}});
  const auto theirs = must(find_aws_login({}, variable));
  EXPECT_EQ(theirs.credentials.secret, "their-secret");
  EXPECT_EQ(theirs.credentials.session_token, "session");
  EXPECT_EQ(theirs.region + " " + theirs.endpoint, "there http://kms");
  const auto ours = must(find_aws_login({"here", "", "ours", "our-secret"}, variable));
  EXPECT_EQ(ours.region + " " + ours.credentials.key_id, "here ours");
  EXPECT_EQ(ours.credentials.session_token, "");
  EXPECT_THAT(find_aws_login({.access_key_id = "ours"}, variable),
              FailsWith(Code::unavailable, "secret_access_key"));
}

TEST(Logins, VaultsComeByEitherNameAndAreNeverQuoted) {
  for (const std::string maker : {"VAULT", "BAO"}) {
    const auto login = must(find_vault_login(
        {}, environment_of(
                {{maker + "_ADDR", "a"}, {maker + "_TOKEN", "t"}, {maker + "_NAMESPACE", "n"}})));
    EXPECT_EQ(login.address + login.token + login.name_space, "atn");
  }
  EXPECT_THAT(find_vault_login({.address = "a"}, environment_of({})),
              FailsWith(Code::unavailable, "VAULT_TOKEN"));
  const auto broken =
      find_vault_login({.address = "a"}, environment_of({{"BAO_TOKEN", "hush\na"}}));
  ASSERT_THAT(broken, FailsWith(Code::unavailable, "BAO_TOKEN"));
  EXPECT_THAT(broken.error().message, Not(HasSubstr("hush")));
}

}  // namespace
}  // namespace airlock::vault
