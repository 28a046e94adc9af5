#include "base/on_exit.h"
#include "net/certificates.h"
#include "objects/faulty_proxy.h"
#include "objects/seaweed.h"
#include "support/async_test.h"

namespace airlock::storage {
namespace {

constexpr s3::Retries hasty{.attempts = 5, .first_pause = 1ms};

net::Response refusal(int status, std::string_view code) {
  return {status, {}, fmt::format("<Error><Code>{}</Code></Error>", code)};
}

std::shared_ptr<ObjectStore> store_behind(const FaultyProxy& proxy, s3::Retries retries = hasty,
                                          std::string_view server = "http://127.0.0.1") {
  return must(open_s3_store(fresh_bucket(fmt::format("{}:{}", server, proxy.port())), retries));
}

Task<void> with_proxy(Task<void> (*body)(FaultyProxy&), std::optional<net::TlsIdentity> identity) {
  const auto proxy = std::make_shared<FaultyProxy>(seaweed_endpoint(), std::move(identity));
  co_await race(body(*proxy), proxy->serve());
}

#define PROXY_TEST(name)                          \
  Task<void> name(FaultyProxy& proxy);            \
  TEST(S3, name) {                                \
    SKIP_WITHOUT_SEAWEED();                       \
    run_loop(fail_if_hung(with_proxy(name, {}))); \
  }                                               \
  Task<void> name(FaultyProxy& proxy)

// Every kind of call meets all of the faults, and must still do its work.
Task<void> expect_to_outlast(FaultyProxy& proxy, ObjectStore& store, std::deque<Fault> faults) {
  const std::string bytes = random_bytes(5 * MiB);
  const auto arm = [&] {
    EXPECT_TRUE(proxy.faults.empty());
    proxy.faults = faults;
  };
  arm();
  must(co_await store.put("a/b", bytes));
  arm();
  EXPECT_TRUE(must(co_await store.get("a/b", bytes.size())) == bytes);
  arm();
  EXPECT_EQ(must(co_await store.get_part("a/b", 7, 100)), bytes.substr(7, 100));
  arm();
  EXPECT_EQ(must(co_await store.list("", "")).objects.size(), 1);
  arm();
  must(co_await store.remove("a/b"));
  arm();
  EXPECT_THAT(co_await store.get("a/b", 1), FailsWith(Code::not_found, "a/b"));
  EXPECT_TRUE(proxy.faults.empty());
}

Task<void> expect_all_to_fail(ObjectStore& store, std::string cause) {
  const auto refused = FailsWith(Code::unavailable, cause);
  EXPECT_THAT(co_await store.put("a", "bytes"), refused);
  EXPECT_THAT(co_await store.get("a", 9), refused);
  EXPECT_THAT(co_await store.get_part("a", 1, 2), refused);
  EXPECT_THAT(co_await store.list("", ""), refused);
  EXPECT_THAT(co_await store.remove("a"), refused);
}

const std::deque<Fault> cuts = {Cut::before_the_body, Cut::before_the_answer,
                                Cut::within_the_answer};

PROXY_TEST(OutlastsThrottling) {
  const std::deque<Fault> faults = {refusal(503, "SlowDown"), net::Response{429},
                                    refusal(500, "InternalError"), refusal(400, "RequestTimeout")};
  const auto store = store_behind(proxy);
  co_await expect_to_outlast(proxy, *store, faults);
  EXPECT_EQ(proxy.connections, 1);
}

// The first cut of each call meets the connection that the call before it left open.
PROXY_TEST(OutlastsCutAndStaleConnections) {
  const auto store = store_behind(proxy);
  co_await expect_to_outlast(proxy, *store, cuts);
  EXPECT_EQ(proxy.connections, 1 + 6 * 3);
}

PROXY_TEST(GivesUpOnASilentServer) {
  const auto store = store_behind(proxy, {.attempts = 2, .first_pause = 1ms, .answer_time = 50ms});
  proxy.faults.assign(2, Cut::silently);
  EXPECT_THAT(co_await store->get("a", 1), FailsWith(Code::unavailable, "in time (tried 2 times)"));
}

PROXY_TEST(GivesUpAfterItsAttemptsOrItsTime) {
  proxy.faults.assign(9, refusal(503, "SlowDown"));
  const auto store = store_behind(proxy);
  EXPECT_THAT(co_await store->put("a", "b"), FailsWith(Code::unavailable, "503 SlowDown"));
  EXPECT_EQ(proxy.requests, 5);
  const auto late = store_behind(proxy, {.give_up_after = 0s});
  EXPECT_THAT(co_await late->put("a", "b"), FailsWith(Code::unavailable, "503 SlowDown"));
  EXPECT_EQ(proxy.requests, 6);
}

PROXY_TEST(TellsAFullStoreAndAStrangersAnswerFromAMissingObject) {
  const auto store = store_behind(proxy);
  proxy.faults = {net::Response{507}, net::Response{404}, net::Response{200, {}, "<html/>"}};
  EXPECT_THAT(co_await store->put("a", "b"), FailsWith(Code::no_space, "507"));
  EXPECT_THAT(co_await store->get("a", 1), FailsWith(Code::unavailable, "404"));
  EXPECT_THAT(co_await store->list("", ""), FailsWith(Code::unavailable, "not an S3 listing"));
}

PROXY_TEST(CutsThePartOutItselfIfTheRangeIsIgnored) {
  const auto store = store_behind(proxy);
  proxy.faults = {net::Response{200, {}, "0123456789"}};
  EXPECT_EQ(must(co_await store->get_part("a", 3, 2)), "34");
}

PROXY_TEST(IsRefusedWithAWrongSecretAndDoesNotInsist) {
  auto bucket = fresh_bucket(fmt::format("http://127.0.0.1:{}", proxy.port()));
  bucket.credentials.secret += "x";
  const auto store = must(open_s3_store(bucket, hasty));
  co_await expect_all_to_fail(*store, "403 SignatureDoesNotMatch");
  EXPECT_EQ(proxy.requests, 5);
}

PROXY_TEST(DoesNotTakeAMissingBucketForAMissingObject) {
  auto bucket = fresh_bucket(fmt::format("http://127.0.0.1:{}", proxy.port()));
  bucket.path = "/missing";
  const auto store = must(open_s3_store(bucket, hasty));
  co_await expect_all_to_fail(*store, "HTTP 40");
  EXPECT_THAT(co_await store->get("a", 9), FailsWith(Code::unavailable, "NoSuchBucket"));
}

ASYNC_TEST(S3, OpensWhileTheServerIsDownAndThenSaysSo) {
  const auto closed = must(net::listen_on("127.0.0.1:0")).address.str();
  const s3::Bucket bucket{"airlock", "", "http://", closed, "/airlock", "here", {"id", "secret"}};
  const auto store = must(open_s3_store(bucket, hasty));
  co_await expect_all_to_fail(*store, "Connection refused");
}

// The proxy's certificate is for localhost, and SSL_CERT_FILE names its issuer.
Task<void> speak_tls(FaultyProxy& proxy) {
  const auto store = store_behind(proxy, hasty, "https://localhost");
  co_await expect_to_outlast(proxy, *store, cuts);
  EXPECT_EQ(proxy.connections, 1 + 6 * 3);

  const int requests = proxy.requests;
  const auto misnamed = store_behind(proxy, hasty, "https://127.0.0.1");
  co_await expect_all_to_fail(*misnamed, "mismatch");
  unsetenv("SSL_CERT_FILE");
  const auto distrustful = store_behind(proxy, hasty, "https://localhost");
  co_await expect_all_to_fail(*distrustful, "not trusted");
  EXPECT_EQ(proxy.requests, requests);
}

TEST(S3, SpeaksTlsOnlyToTheServerThatItCanVerify) {
  SKIP_WITHOUT_SEAWEED();
  const auto authority = must(net::CertificateAuthority::create("Test"));
  const auto key = must(net::make_key_pair());
  const auto certificate = must(authority.issue("localhost", key.public_key));
  const TemporaryFolder folder;
  const std::string roots = folder / "roots.pem";
  must(replace_file(roots, authority.certificate(), 0600, Durability::survives_process));
  setenv("SSL_CERT_FILE", roots.c_str(), 1);
  const OnExit forget([] { unsetenv("SSL_CERT_FILE"); });
  const auto identity = must(net::TlsIdentity::from_pem(certificate, key.private_key));
  run_loop(fail_if_hung(with_proxy(speak_tls, identity)));
}

}  // namespace
}  // namespace airlock::storage
