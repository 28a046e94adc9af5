// What is particular to one kind of object store. tests/objects has the contract that all keep.

#include <fcntl.h>
#include <sys/file.h>

#include "base/digest.h"
#include "base/text.h"
#include "storage/objects/folder_listing.h"
#include "storage/objects/folder_store.h"
#include "storage/objects/open.h"
#include "storage/objects/s3/replies.h"
#include "storage/objects/s3_store.h"
#include "support/async_test.h"

namespace airlock::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using Variables = std::map<std::string, std::string>;

void touch(const std::string& path) { must(open_file(path, O_WRONLY | O_CREAT)); }

ASYNC_TEST(FolderStore, IsTheDefaultAndMakesItsFoldersAgainIfTheyVanish) {
  const TemporaryFolder folder;
  const Layout layout{folder.path()};
  const auto store = must(open_object_store({}, layout));
  EXPECT_FALSE(exists(layout.state()));
  must(co_await store->put("a/b", "one"));
  must(remove_tree(layout.state()));
  must(co_await store->put("a/b", "two"));
  EXPECT_EQ(must(read_file(layout.objects() + "/a/b")), "two");
  must(co_await store->remove("a/b"));
  EXPECT_FALSE(exists(layout.objects() + "/a"));
}

ASYNC_TEST(FolderStore, HidesDraftsAndClearsThoseWhoseWriterHasDied) {
  const TemporaryFolder folder;
  must(make_folder(folder / "~drafts", 0700));
  touch(folder / "~drafts/abandoned");
  const auto live = must(open_file(folder / "~drafts/live", O_WRONLY | O_CREAT));
  EXPECT_EQ(flock(live.get(), LOCK_EX), 0);
  const auto store = open_folder_store(folder.path());
  EXPECT_TRUE(must(co_await store->list("", "")).objects.empty());
  EXPECT_THAT(must(list_folder(folder / "~drafts")), ElementsAre("live"));
}

ASYNC_TEST(FolderStore, DoesNotTakeABrokenFolderForAnEmptyOne) {
  const TemporaryFolder folder;
  touch(folder / "file");
  const auto store = open_folder_store(folder / "file");
  const auto broken = FailsWith(Code::unavailable, "Not a directory");
  EXPECT_THAT(co_await store->put("a", ""), broken);
  EXPECT_THAT(co_await store->get("a", 1), broken);
  EXPECT_THAT(co_await store->list("", ""), broken);
  EXPECT_THAT(co_await store->remove("a"), broken);
}

ASYNC_TEST(FolderStore, LeavesRoomForTheDatabaseAndStillRemoves) {
  const TemporaryFolder folder;
  touch(folder / "old");
  const auto store = open_folder_store(folder.path(), uint64_t{1} << 60);
  EXPECT_THAT(co_await store->put("new", "bytes"), FailsWith(Code::no_space, "disk is full"));
  must(co_await store->remove("old"));
  EXPECT_TRUE(must(co_await store->list("", "")).objects.empty());
}

TEST(FolderListing, ReadsALargeFolderOnceForEachListing) {
  const TemporaryFolder folder;
  for (int i = 1000; i <= 2000; ++i) touch(folder / std::to_string(i));
  FolderListing listing(folder.path());
  EXPECT_TRUE(must(listing.page("", "")).more);
  touch(folder / "unannounced");
  EXPECT_EQ(must(listing.page("", "1999")).objects.size(), 1);
  EXPECT_EQ(must(listing.page("", "1999")).objects.size(), 2);
}

TEST(StoreLocation, IsAFolderOrABucket) {
  const auto path = [](auto text) {
    return std::get<FolderLocation>(must(parse_store_location(text))).path;
  };
  EXPECT_EQ(path("/srv/a%20b/"), "/srv/a%20b");
  EXPECT_EQ(path("file:///srv/a%20b"), "/srv/a b");
  for (const auto* text :
       {"", "/", "objects", "file://host/a", "file:///a%00", "file:///%", "gs://abc", "s3://",
        "s3://Abc", "s3://abc//d", "s3://abc/../d", "s3://abc?region=", "s3://abc?path_style=1",
        "s3://abc?region=a&region=b", "s3://id:hunter2@abc", "s3://abc?secret=hunter2"}) {
    const auto location = parse_store_location(text);
    ASSERT_THAT(location, FailsWith(Code::invalid_argument, "")) << text;
    EXPECT_THAT(location.error().message, Not(HasSubstr("hunter2")));
  }
}

Result<s3::Bucket> bucket_at(std::string_view url, Variables variables = {}) {
  variables.insert({{"AWS_ACCESS_KEY_ID", "id"}, {"AWS_SECRET_ACCESS_KEY", "secret\n"}});
  return s3::find_bucket(std::get<S3Location>(must(parse_store_location(url))),
                         [&](const char* name) { return variables[name]; });
}

std::string where(std::string_view url, Variables variables = {}) {
  const auto bucket = must(bucket_at(url, std::move(variables)));
  return bucket.scheme + bucket.host + bucket.path + "/" + bucket.prefix + " " + bucket.region;
}

TEST(S3Bucket, IsFoundByTheUrlAndThenByTheEnvironment) {
  EXPECT_EQ(where("s3://abc"), "https://abc.s3.us-east-1.amazonaws.com/ us-east-1");
  EXPECT_EQ(where("s3://a.c/p/Q/", {{"AWS_DEFAULT_REGION", "cn-north-1"}}),
            "https://s3.cn-north-1.amazonaws.com.cn/a.c/p/Q/ cn-north-1");
  const Variables all = {{"AWS_REGION", "one"},
                         {"AWS_DEFAULT_REGION", "two"},
                         {"AWS_ENDPOINT_URL_S3", "https://one.test:443/"},
                         {"AWS_ENDPOINT_URL", "https://two.test"}};
  EXPECT_EQ(where("s3://abc/p", all), "https://one.test/abc/p/ one");
  EXPECT_EQ(where("s3://abc?path_style=false", all), "https://abc.one.test/ one");
  EXPECT_EQ(where("s3://abc?endpoint=http://[::1]:8333&region=r", all), "http://[::1]:8333/abc/ r");
  EXPECT_EQ(must(bucket_at("s3://abc")).credentials.secret, "secret");
}

TEST(S3Bucket, NamesWhatIsWrong) {
  const auto names = [](const char* text) { return FailsWith(Code::invalid_argument, text); };
  EXPECT_THAT(bucket_at("s3://abc", {{"AWS_SECRET_ACCESS_KEY", ""}}), names("AWS_SECRET"));
  EXPECT_THAT(bucket_at("s3://abc", {{"AWS_SESSION_TOKEN", "a\nb"}}), names("AWS_SESSION_TOKEN"));
  EXPECT_THAT(bucket_at("s3://abc?region=a.test/"), names("region"));
  EXPECT_THAT(bucket_at("s3://abc?endpoint=a.test"), names("endpoint"));
  EXPECT_THAT(bucket_at("s3://abc?endpoint=http://a.test/abc"), names("no path"));
  EXPECT_THAT(bucket_at("s3://abc?endpoint=http://127.0.0.1&path_style=false"), names("name"));
}

// The four examples of Signature Version 4 in Amazon S3's API reference, with its made-up key.
TEST(S3Signature, MatchesThePublishedExamples) {
  const auto authorization = [](s3::Unsigned request, std::string_view body = "") {
    request.headers["host"] = "examplebucket.s3.amazonaws.com";
    request.body_digest = to_hex(sha256(body));
    const auto sent =
        s3::sign(request, {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
                 "us-east-1", *parse_rfc3339("2013-05-24T00:00:00Z"));
    return std::string(*sent.headers.get("Authorization"));
  };
  EXPECT_EQ(authorization({"GET", "/test.txt", {}, {{"range", "bytes=0-9"}}}),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,"
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  const Variables headers = {{"date", "Fri, 24 May 2013 00:00:00 GMT"},
                             {"x-amz-storage-class", "REDUCED_REDUNDANCY"}};
  EXPECT_THAT(authorization({"PUT", "/test$file.text", {}, headers}, "Welcome to Amazon S3."),
              EndsWith("=98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"));
  EXPECT_THAT(authorization({"GET", "/", {{"lifecycle", ""}}}),
              EndsWith("=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  EXPECT_THAT(authorization({"GET", "/", {{"prefix", "J"}, {"max-keys", "2"}}}),
              EndsWith("=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST(S3Signature, SendsAndCoversASessionToken) {
  const auto sent = s3::sign({"GET", "/"}, {"id", "secret", "token"}, "here", wall_now());
  EXPECT_EQ(sent.headers.get("x-amz-security-token"), "token");
  EXPECT_THAT(std::string(*sent.headers.get("Authorization")), HasSubstr(";x-amz-security-token,"));
}

TEST(S3Replies, ARefusalNamesItsCauseAndNoSecret) {
  const net::Response response{400,
                               {{"x-amz-bucket-region", "there"}, {"Retry-After", "3"}},
                               "<Error><Code>No</Code><Message>t0ken\ns3cret</Message></Error>"};
  const auto refused = s3::parse_refusal(response, {"id", "s3cret", "t0ken"});
  EXPECT_EQ(refused.why,
            printable("HTTP 400 No: [secret]\n[secret] (the bucket's region is there)"));
  EXPECT_EQ(refused.retry_after, 3s);
}

TEST(S3Replies, AListingThatIsNotWholeIsRefused) {
  for (const auto* xml :
       {"", "<ListBucketResult/>", "<ListBucketResult><IsTruncated>false</IsTruncated>",
        "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
        "<ListBucketResult><IsTruncated>false</IsTruncated><Contents/></ListBucketResult>"}) {
    EXPECT_THAT(s3::parse_listing(xml), FailsWith(Code::protocol, "listing")) << xml;
  }
}

TEST(S3Retries, PausesDoubleWithJitterUpToABound) {
  const s3::Retries retries{.first_pause = 100ms, .longest_pause = 10s};
  EXPECT_EQ(retries.pause_after(1, 0, 0s), 100ms);
  EXPECT_EQ(retries.pause_after(3, 0, 0s), 400ms);
  EXPECT_EQ(retries.pause_after(3, 1, 0s), 200ms);
  EXPECT_EQ(retries.pause_after(99, 0, 0s), 10s);
  EXPECT_EQ(retries.pause_after(1, 0, 3s), 3s);
  EXPECT_EQ(retries.pause_after(1, 0, 1h), 10s);
}

}  // namespace
}  // namespace airlock::storage
