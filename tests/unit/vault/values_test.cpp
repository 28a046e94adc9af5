#include "model/secrets/terms.h"
#include "net/encoding.h"
#include "support/testing.h"
#include "vault/headers.h"
#include "vault/key_cache.h"
#include "vault/totp.h"

namespace airlock::vault {
namespace {

// The figures are those of RFC 6238, appendix B.
TEST(Totp, GivesTheCodesOfTheStandard) {
  const auto code = [](std::string_view algorithm, size_t key_bytes, int64_t second) {
    std::string key;
    while (key.size() < key_bytes) key += static_cast<char>('0' + (key.size() + 1) % 10);
    return Totp{key, std::string(algorithm), 8}.code_at(from_unix_ms(second * 1000));
  };
  EXPECT_EQ(code("sha1", 20, 59), "94287082");
  EXPECT_EQ(code("sha1", 20, 1111111109), "07081804");
  EXPECT_EQ(code("sha256", 32, 59), "46119246");
  EXPECT_EQ(code("sha512", 64, 59), "90693936");
}

TEST(Totp, TakesAKeyAsSitesShowIt) {
  for (const auto* text :
       {"GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ", "gezd gnbv gy3t qojq gezd gnbv gy3t qojq",
        "otpauth://totp/A:b%40c?secret=GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ&issuer=A"}) {
    EXPECT_EQ(must(Totp::parse(text)).code_at(from_unix_ms(59'000)), "287082") << text;
  }
  EXPECT_THAT(Totp::parse("234567"), FailsWith(Code::invalid_argument, "too short"));
  EXPECT_THAT(Totp::parse("otpauth://totp/a?secret=GEZDGNBVGY3TQOJQ&period=0"),
              FailsWith(Code::invalid_argument, "period"));
  EXPECT_THAT(Totp::parse("otpauth://totp/a?secret=GEZDGNBVGY3TQOJQ&algorithm=MD5"),
              FailsWith(Code::invalid_argument, "algorithm"));
}

std::string header(std::string_view terms, const std::string& value, std::string_view login = "") {
  const Secret secret{
      .id = SecretId::generate(),
      .name = "token",
      .terms = must(parse_terms(must(parse_json_object(terms)), {}, Scope::project))};
  return header_value(secret, value, login);
}

std::string basic(std::string_view login) { return "Basic " + net::base64_encode(login); }

TEST(Headers, TheValueGoesWhereTheTermsOrTheWholePlaceholderSay) {
  EXPECT_EQ(header("{}", "{}"), "Bearer {}");
  EXPECT_EQ(header(R"({"header": "X-Key"})", "v", "me:airlock-secret-token"), "v");
  EXPECT_EQ(header(R"({"basicUser": "me"})", "v", "you:airlock-secret-token"), basic("me:v"));
  EXPECT_EQ(header(R"({"header": "Authorization: Basic {}"})", "me:v"), basic("me:v"));
  EXPECT_EQ(header("{}", "v", "me:airlock-secret-token"), basic("me:v"));
  EXPECT_EQ(header("{}", "v", "airlock-secret-token:"), basic("v:"));
  EXPECT_EQ(header("{}", "v", "me:x-airlock-secret-token"), "Bearer v");
}

TEST(KeyCache, AValueOpensOnlyUnderItsKeyAndContextAndALapsedKeyOnlyEncrypts) {
  KeyCache cache;
  const ProjectId project = ProjectId::generate();
  cache.put(project, random_bytes(32), Deadline::max());
  cache.put(std::nullopt, random_bytes(32), Deadline::max());
  const auto sealed = must(cache.seal(project, "plain", "a"));
  EXPECT_EQ(must(cache.unseal(project, sealed, "a")), "plain");
  EXPECT_FALSE(cache.unseal(project, sealed, "b"));
  EXPECT_FALSE(cache.unseal(std::nullopt, sealed, "a"));

  cache.explain(project, {Code::forbidden, "revoked"});
  EXPECT_THAT(cache.unseal(project, sealed, "a"), FailsWith(Code::forbidden, "revoked"));
  EXPECT_TRUE(cache.seal(project, "plain", "a"));
  cache.forget(project);
  EXPECT_THAT(cache.seal(project, "plain", "a"), FailsWith(Code::forbidden, "revoked"));
}

}  // namespace
}  // namespace airlock::vault
