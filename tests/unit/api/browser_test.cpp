#include "api/browser/actions.h"
#include "api/browser/replies.h"
#include "base/text.h"
#include "net/encoding.h"
#include "support/testing.h"

namespace airlock::api::browser {
namespace {

json::object object(std::string_view text) { return must(parse_json_object(text)); }

Result<Action> parse(std::string_view verb, std::string_view body) {
  return parse_action(must(parse_verb(verb)), object(body));
}

auto is_invalid(const std::string& text) { return FailsWith(Code::invalid_argument, text); }
auto is_malformed() { return FailsWith(Code::protocol, std::string("malformed")); }

TEST(BrowserActions, AreOnlyThoseListed) {
  for (const std::string name : {"evaluate", "cookies", "aim", "Read", ""}) {
    EXPECT_THAT(parse_verb(name), is_invalid('"' + name + "\" is not an action"));
  }
}

TEST(BrowserActions, RefuseByNameAFieldThatTheyDoNotTake) {
  EXPECT_THAT(parse("read", R"({"script":"1"})"), is_invalid("script is not a known field"));
  EXPECT_THAT(parse("click", R"({"ref":"e1","url":"x"})"), is_invalid("url is not a known field"));
  for (const std::string name : {"value", "origin", "handle"}) {
    EXPECT_THAT(parse("fill", R"({"ref":"e1","secret":"a",")" + name + R"(":"x"})"),
                is_invalid(name + " is not a known field"));
  }
}

TEST(BrowserActions, GoOnlyToHttpAndHttps) {
  const auto go = [](const std::string& url) {
    return parse_action(Verb::navigate, json::object{{"url", url}});
  };
  EXPECT_EQ(must(go("HTTPS://a.test/Path")).url, "https://a.test/Path");
  for (const std::string url :
       {"javascript:alert(1)//https://a.test", "file:///etc/passwd", "data:text/html,a",
        "view-source:https://a.test", "chrome://version", " https://a.test", "https", "https://",
        "a.test", ""}) {
    EXPECT_THAT(go(url), is_invalid("url must start with")) << url;
  }
  EXPECT_THAT(go("https://a.test/\n"), is_invalid("url must not hold a control character"));
  EXPECT_THAT(go("https://" + std::string(max_url_bytes, 'a')), is_invalid("url is longer"));
}

TEST(BrowserActions, NameOneElementWhereTheyNeedOne) {
  const auto lacks_one = is_invalid("ref or selector is required");
  EXPECT_THAT(parse("click", "{}"), lacks_one);
  EXPECT_THAT(parse("fill", R"({"secret":"a"})"), lacks_one);
  EXPECT_THAT(parse("type", R"({"text":""})"), lacks_one);
  EXPECT_THAT(parse("type", R"({"key":"Backspace"})"), lacks_one);
  EXPECT_THAT(parse("click", R"({"ref":"e1","selector":"a"})"), is_invalid("cannot be given with"));
  EXPECT_TRUE(parse("type", R"({"key":"Enter"})"));
  EXPECT_TRUE(parse("scroll", R"({"down":-100})"));
}

TEST(BrowserActions, HaveBoundsAndNoModifierKeys) {
  EXPECT_THAT(parse("back", R"({"timeout":301})"), is_invalid("timeout must be"));
  EXPECT_THAT(parse("scroll", R"({"down":100001})"), is_invalid("down must be"));
  EXPECT_THAT(parse("type", R"({"key":"Control+c"})"), is_invalid("key must be one of"));
  EXPECT_THAT(parse("type", R"({"ref":"e1"})"), is_invalid("text or key is required"));
}

TEST(BrowserActions, DoNotQuoteAValueThatWasGivenForAName) {
  const auto action = parse("fill", R"({"ref":"e1","secret":"hunter2!"})");
  ASSERT_THAT(action, is_invalid("a secret's name"));
  EXPECT_EQ(action.error().message.find("hunter2"), std::string::npos);
}

TEST(BrowserActions, FillByAskingFirstAndNeverTellTheSecretsName) {
  const auto action = must(parse("fill", R"({"selector":"#a","secret":"shop","timeout":5})"));
  EXPECT_EQ(call_for(action),
            object(R"({"action":"aim","wait":5,"acceptDialogs":false,"selector":"#a"})"));
  EXPECT_EQ(call_to_fill(action, "h", "v"),
            object(R"({"action":"fill","wait":5,"acceptDialogs":false,"handle":"h","value":"v"})"));
}

TEST(BrowserReplies, GiveARefusalItsCodeButNeverOneThatIsLogged) {
  EXPECT_THAT(parse_reply(R"({"error":"conflict","message":"a\nb"})"),
              FailsWith(Code::conflict, printable("a\nb")));
  EXPECT_THAT(parse_reply(R"({"error":"busy","message":"a"})"), FailsWith(Code::exhausted, "a"));
  EXPECT_THAT(parse_reply(R"({"error":"internal","message":"a"})"), FailsWith(Code::protocol, "a"));
  EXPECT_THAT(parse_reply(R"({"error":7,"message":[]})"), FailsWith(Code::protocol, ""));
  EXPECT_THAT(parse_reply("[]"), is_malformed());
}

TEST(BrowserReplies, PassOnlyWhatAPageIsKnownToHave) {
  const auto page = object(R"({"url":"u","tabs":1,"elements":[{"ref":"e1","options":["a"]}]})");
  EXPECT_EQ(must(page_in(page)), page);
  for (const auto* text :
       {"{}", R"({"url":1})", R"({"url":"u","cookies":"a"})", R"({"url":"u","elements":["a"]})",
        R"({"url":"u","elements":[{"html":"a"}]})",
        R"({"url":"u","elements":[{"options":[1]}]})"}) {
    EXPECT_THAT(page_in(object(text)), is_malformed()) << text;
  }
}

TEST(BrowserReplies, PassOnlyAPngAsAScreenshot) {
  const auto picture = [](const std::string& bytes) {
    return png_in(json::object{{"png", net::base64_encode(bytes)}});
  };
  const std::string png = "\x89PNG\r\n\x1a\n and so on";
  EXPECT_EQ(must(picture(png)), png);
  EXPECT_THAT(picture("<script>"), is_malformed());
}

TEST(BrowserReplies, TakeAnUnknownKindOfFieldForOneThatGetsNothing) {
  const auto aim = [](const std::string& origin, const std::string& field) {
    return aim_in(json::object{{"handle", "h"}, {"origin", origin}, {"field", field}});
  };
  EXPECT_EQ(must(aim("https://a.test", "password")).field, Field::password);
  EXPECT_EQ(must(aim("https://a.test", "file")).field, Field::other);
  EXPECT_THAT(aim(std::string(301, 'a'), "password"), is_malformed());
  EXPECT_THAT(aim_in(object(R"({"handle":"h","field":"password"})")), is_malformed());
}

}  // namespace
}  // namespace airlock::api::browser
