#include <rapidcheck.h>

#include "api/mcp/cell.h"
#include "api/mcp/grant.h"
#include "api/mcp/protocol.h"
#include "base/text.h"
#include "support/testing.h"

namespace airlock::api::mcp {
namespace {

using testing::HasSubstr;

constexpr auto stateless = R"("_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
                                       "io.modelcontextprotocol/clientCapabilities":{}})";

std::string request(std::string_view method, std::string_view parameters) {
  return fmt::format(R"({{"jsonrpc":"2.0","id":"a","method":"{}","params":{{{}}}}})", method,
                     parameters);
}

Result<Grant> grant(std::string_view query) {
  return Grant::parse(must(net::Query::parse(query)), {});
}

TEST(McpProtocol, RefusesEachFaultWithItsCode) {
  const std::pair<std::string, Fault> cases[] = {
      {"{", Fault::not_json},
      {"[]", Fault::bad_request},
      {R"({"id":1,"method":"ping"})", Fault::bad_request},
      {R"({"jsonrpc":"2.0","id":null,"method":"ping"})", Fault::bad_request},
      {request("resources/list", ""), Fault::unknown_method},
      {request("tools/call", ""), Fault::bad_parameters},
      {request("tools/call", R"("name":"a","arguments":[1])"), Fault::bad_parameters},
      {request("server/discover", ""), Fault::bad_parameters},
      {request("ping", R"("_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"})"),
       Fault::bad_parameters},
      {request("ping", R"("_meta":{"io.modelcontextprotocol/protocolVersion":"2099-01-01"})"),
       Fault::unknown_version}};
  for (const auto& [text, fault] : cases) {
    const auto parsed = parse_rpc(text);
    ASSERT_FALSE(parsed) << text;
    EXPECT_EQ(parsed.error().fault, fault) << text;
  }
  EXPECT_EQ(parse_rpc(request("prompts/list", "")).error().status, 200);
  EXPECT_EQ(parse_rpc(request("prompts/list", stateless)).error().status, 404);
}

TEST(McpProtocol, AgreesToAKnownVersionAndOffersTheNewestOtherwise) {
  const auto agreed = [](std::string_view version) {
    const auto text = request("initialize", fmt::format(R"("protocolVersion":"{}")", version));
    return introduction(parse_rpc(text).value(), "").at("protocolVersion");
  };
  EXPECT_EQ(agreed("2025-03-26"), "2025-03-26");
  EXPECT_EQ(agreed("2026-07-28"), "2025-11-25");
}

TEST(McpProtocol, WantsHeadersThatAgreeWithTheBody) {
  const auto call =
      parse_rpc(request("tools/call", R"("name":"a\nb",)" + std::string(stateless))).value();
  auto headers = headers_for(call);
  EXPECT_EQ(headers.get("Mcp-Name"), "=?base64?YQpi?=");
  EXPECT_FALSE(check_headers(call, headers));
  headers.set("Mcp-Name", "list_files");
  EXPECT_EQ(check_headers(call, headers).value().fault, Fault::header_mismatch);

  const auto old = parse_rpc(request("ping", "")).value();
  EXPECT_FALSE(check_headers(old, {}));
  EXPECT_EQ(check_headers(old, {{"MCP-Protocol-Version", "1"}}).value().fault,
            Fault::unknown_version);
}

TEST(McpProtocol, TakesNoOtherSitesPageForItsOwn) {
  for (const auto* origin :
       {"http://localhost:6274", "http://[::1]:1", "https://A.test", "app://x"}) {
    EXPECT_TRUE(is_own_origin(origin, "a.test:7070")) << origin;
  }
  for (const auto* origin :
       {"null", "", "http://localhost.b.test", "https://80-x.a.test", "http://["}) {
    EXPECT_FALSE(is_own_origin(origin, "a.test:7070")) << origin;
  }
}

TEST(McpGrant, GivesNothingUnasked) {
  const Grant plain = must(grant(""));
  EXPECT_EQ(plain.network, egress::Policy{});
  EXPECT_TRUE(plain.secrets.empty());
  EXPECT_FALSE(plain.public_previews);
  for (const auto* query :
       {"internet", "internet=0", "allow=", "allow=a.test&internet=true", "Allow=a.test",
        "deny=192.0.2.1&internet=false", "secret=a+b", "max-sandboxes=0"}) {
    EXPECT_THAT(grant(query), FailsWith(Code::invalid_argument, "")) << query;
  }
}

TEST(McpGrant, CoversOnlyANetworkThatIsNoWider) {
  const auto covers = [](std::string_view granted, std::string_view held) {
    return !excess_of({must(grant(held)).network}, must(grant(granted)));
  };
  EXPECT_TRUE(covers("allow=a.test&allow=b.test", "allow=B.test"));
  EXPECT_TRUE(covers("internet=true", "allow=a.test"));
  EXPECT_TRUE(covers("deny=192.0.2.1", "deny=192.0.2.1&deny=192.0.2.2"));
  EXPECT_TRUE(covers("deny=192.0.2.1", ""));
  EXPECT_FALSE(covers("allow=GET+a.test", "allow=a.test"));
  EXPECT_FALSE(covers("allow=a.test", "allow=a.test+pass-through"));
  EXPECT_FALSE(covers("allow=a.test", "allow=a.test:22"));
  EXPECT_FALSE(covers("allow=a.test", "deny=192.0.2.1"));
  EXPECT_FALSE(covers("deny=192.0.2.1", "internet=true"));
  EXPECT_FALSE(covers("deny=192.0.2.1", "allow=192.0.2.1"));
}

TEST(Excerpt, IsTheSameHoweverTheBytesCome) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& pieces) {
    Excerpt apart(40);
    Excerpt whole(40);
    for (const auto& piece : pieces) apart.add(piece);
    whole.add(join(pieces, ""));
    const std::string text = apart.text(40);
    RC_ASSERT(text == whole.text(40));
    RC_ASSERT(text == plain_text(text));
    RC_ASSERT((text.find("[output cut") != std::string::npos) == (whole.size() > 40));
  }));
}

TEST(Excerpt, CutsBetweenCharacters) {
  Excerpt snow(8);
  snow.add("☃☃☃☃☃");
  EXPECT_EQ(snow.text(8), "☃\n[output cut: 9 of 15 bytes are left out here]\n☃");
}

TEST(CellOutput, GoesOnPastALineThatMakesNoSense) {
  CellOutput cell(1000);
  cell.add("[\n{\"type\":\"stdout\",\"te");
  cell.add("xt\":\"a\"}\n{\"type\":\"error\",\"name\":\"Bad\",\"value\":\"b\",\"traceback\":7}\n");
  EXPECT_THAT(cell.text(), HasSubstr("malformed]\na\n[stderr]\nBad: b\n"));
  EXPECT_TRUE(cell.has_failed());
  EXPECT_FALSE(cell.has_ended());
}

}  // namespace
}  // namespace airlock::api::mcp
