#include "storage/objects/s3/web_identity.h"

#include "kms/subjects.h"
#include "net/server.h"
#include "storage/objects/s3_store.h"
#include "support/async_test.h"
#include "vault/kms/logins.h"

namespace airlock::storage::s3 {
namespace {

using testing::HasSubstr;
using testing::Not;
using vault::environment_of;
using vault::Variables;

// Stands in for STS, and for a bucket that calls the first credentials expired.
struct Aws {
  explicit Aws(const Executor& executor)
      : server(executor, std::move(listener.socket), std::bind_front(&Aws::answer, this)) {
    write_token("first+token\n");
  }

  void write_token(std::string_view text) const {
    must(replace_file(folder / "token", text, 0600, Durability::survives_process));
  }

  Task<void> answer(net::Exchange& exchange) {
    const std::string body = must(co_await exchange.read_all(4096));
    net::Response response;
    if (exchange.request().method != "POST") {
      if (exchange.request().headers.get("x-amz-security-token") == "session1") {
        response = {400, {}, "<Error><Code>ExpiredToken</Code></Error>"};
      }
    } else if (asked.push_back(body); refuses) {
      response = {403,
                  {},
                  "<ErrorResponse><Error><Code>AccessDenied</Code><Message>"
                  "first+token</Message></Error></ErrorResponse>"};
    } else {
      response.body = fmt::format(
          "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
          "<AccessKeyId>id{0}</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>"
          "<SessionToken>session{0}</SessionToken><Expiration>{1}</Expiration></Credentials>"
          "</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
          asked.size(), to_rfc3339(wall_now() + life));
    }
    std::ignore = co_await exchange.respond(std::move(response));
  }

  TemporaryFolder folder;
  net::Listener listener = must(net::listen_on("127.0.0.1:0"));
  net::Server server;
  Environment variable = environment_of({{"AWS_WEB_IDENTITY_TOKEN_FILE", folder / "token"},
                                         {"AWS_ROLE_ARN", "arn:aws:iam::1:role/r"},
                                         {"AWS_ENDPOINT_URL", "http://" + listener.address.str()}});
  AssumedRole role{must(find_web_identity(variable, "")).value(), std::nullopt};
  std::vector<std::string> asked;
  std::chrono::milliseconds life = 1h;
  bool refuses = false;
};

TEST(WebIdentity, ComesFromTheEnvironmentAndYieldsToAnAccessKey) {
  Variables variables = {{"AWS_ROLE_ARN", "arn:r"}, {"AWS_REGION", "cn-north-1"}};
  const auto bucket = [&] { return find_bucket({"bucket"}, environment_of(variables)); };
  EXPECT_THAT(bucket(), FailsWith(Code::invalid_argument, "AWS_WEB_IDENTITY_TOKEN_FILE"));
  variables["AWS_WEB_IDENTITY_TOKEN_FILE"] = "/token";
  EXPECT_EQ(must(bucket()).web_identity->endpoint, "https://sts.cn-north-1.amazonaws.com.cn");
  variables.insert({{"AWS_ENDPOINT_URL", "http://any"}, {"AWS_ENDPOINT_URL_STS", "http://sts/"}});
  EXPECT_EQ(must(bucket()).web_identity->endpoint, "http://sts");
  EXPECT_TRUE(must(vault::find_aws_login({}, environment_of(variables))).web_identity);
  EXPECT_FALSE(must(vault::find_aws_login({"", "", "id", "secret"}, environment_of(variables)))
                   .web_identity);
  variables.insert({{"AWS_ACCESS_KEY_ID", "id"}, {"AWS_SECRET_ACCESS_KEY", "secret"}});
  EXPECT_FALSE(must(bucket()).web_identity);
}

ASYNC_TEST(WebIdentity, CallsAtOnceShareOneRequest) {
  Aws aws(co_await this_executor);
  const auto use = [&]() -> Task<void> {
    EXPECT_EQ(must(co_await aws.role.credentials()).key_id, "id1");
  };
  co_await both(use(), both(use(), use()));
  co_await use();
  EXPECT_THAT(aws.asked, testing::ElementsAre(testing::EndsWith("WebIdentityToken=first%2Btoken")));
}

ASYNC_TEST(WebIdentity, IsRenewedAtHalfTimeWithTheTokenOfThen) {
  Aws aws(co_await this_executor);
  aws.life = 4s;
  must(co_await aws.role.credentials());
  aws.write_token("second");
  co_await sleep_for(2100ms);
  EXPECT_EQ(must(co_await aws.role.credentials()).key_id, "id2");
  EXPECT_THAT(aws.asked.back(), testing::EndsWith("=second"));
}

ASYNC_TEST(WebIdentity, OutlastsARefusalUntilItExpires) {
  Aws aws(co_await this_executor);
  aws.life = 6s;
  must(co_await aws.role.credentials());
  aws.refuses = true;
  co_await sleep_for(3100ms);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(must(co_await aws.role.credentials()).key_id, "id1");
  EXPECT_EQ(aws.asked.size(), 2);

  co_await sleep_for(3s);
  const auto refused = co_await aws.role.credentials();
  EXPECT_THAT(refused, FailsWith(Code::unavailable, "403 AccessDenied"));
  EXPECT_THAT(refused.error().message, Not(HasSubstr("first")));
  aws.refuses = false;
  co_await sleep_for(1100ms);
  EXPECT_TRUE(co_await aws.role.credentials());
}

ASYNC_TEST(WebIdentity, AMissingTokenIsNamedAndIsNotTakenForAMissingObject) {
  Aws aws(co_await this_executor);
  must(remove_tree(aws.folder / "token"));
  EXPECT_THAT(co_await aws.role.credentials(), FailsWith(Code::unavailable, aws.folder / "token"));
}

ASYNC_TEST(WebIdentity, IsRenewedAtOnceIfS3CallsItExpired) {
  Aws aws(co_await this_executor);
  const auto store = must(open_s3_store(must(find_bucket({"bucket"}, aws.variable))));
  must(co_await store->put("key", "bytes"));
  EXPECT_EQ(aws.asked.size(), 2);
}

Task<void> use_moto() {
  vault::LaunchedSubject moto("aws");
  const std::string key = co_await moto.make_key();
  const auto kms = co_await moto.open_with("web_identity_login");
  const std::string wrapped = must(co_await kms->wrap(key, "plain", "context"));
  EXPECT_EQ(co_await kms->unwrap(key, wrapped, "context"), "plain");

  const auto variable = environment_of(co_await moto.variables_of("web_identity_login"));
  const auto store = must(open_s3_store(must(find_bucket({"airlock"}, variable))));
  must(co_await store->put("key", "bytes"));
  EXPECT_EQ(co_await store->get("key", 9), "bytes");
}

TEST(OnMoto, AWebIdentityOpensKeysAndObjects) {
  if (vault::LaunchedSubject::launcher() == nullptr) GTEST_SKIP() << "needs moto";
  run_loop(fail_if_hung(use_moto()));
}

}  // namespace
}  // namespace airlock::storage::s3
