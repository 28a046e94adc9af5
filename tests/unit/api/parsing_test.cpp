// The parts of the API that do no I/O.
#include <zlib.h>

#include <csignal>

#include "api/airlock/exec_json.h"
#include "api/e2b/connect.h"
#include "api/e2b/envd_json.h"
#include "api/e2b/envd_requests.h"
#include "api/e2b/file_request.h"
#include "api/e2b/gzip.h"
#include "api/e2b/logs.h"
#include "api/e2b/multipart.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"
#include "api/routing.h"
#include "net/bytes_reader.h"
#include "support/async_test.h"

namespace airlock::api {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using Kind = Destination::Kind;

json::object object(std::string_view text) { return must(parse_json_object(text)); }
net::Query query(std::string_view text) { return must(net::Query::parse(text)); }
auto Names(const char* field) { return FailsWith(Code::invalid_argument, field); }

Destination route(std::string target, net::Headers headers) {
  const auto request = must(net::RequestHead::parse("GET", std::move(target), std::move(headers)));
  return must(destination_of(request, "airlock.localhost:7070"));
}

TEST(Routing, FindsASandboxByHeadersOrHost) {
  EXPECT_EQ(route("/files", {{"E2b-Sandbox-Id", "abc"}, {"E2b-Sandbox-Port", "49983"}}),
            (Destination{Kind::envd, "abc"}));
  EXPECT_EQ(route("/files", {{"Host", "49983-abc.Airlock.localhost"}, {"E2b-Sandbox-Id", "x"}}),
            (Destination{Kind::envd, "abc", envd_port, true}));
  EXPECT_EQ(route("/process.Process/List", {}), Destination{Kind::envd});
}

TEST(Routing, NeverSendsAControlCallToASandbox) {
  EXPECT_EQ(route("/sandboxes/a/connect", {{"E2b-Sandbox-Id", "a"}, {"E2b-Sandbox-Port", "49983"}}),
            Destination{});
  EXPECT_EQ(route("/sandboxes", {{"X-API-KEY", "k"}, {"E2b-Sandbox-Port", "3000"}}), Destination{});
}

TEST(Routing, TakesEveryPathOfAnotherPortForAPreview) {
  const Destination preview{Kind::preview, "abc", 3000};
  EXPECT_EQ(route("/sandboxes", {{"Host", "3000-abc.airlock.localhost:7070"}}),
            (Destination{Kind::preview, "abc", 3000, true}));
  EXPECT_EQ(route("/health", {{"E2b-Sandbox-Id", "abc"}, {"E2b-Sandbox-Port", "3000"}}), preview);
}

TEST(Routing, PassesOverAHostThatOnlyLooksLikeASandbox) {
  for (const auto* host : {"3000-abc.badairlock.localhost", "3000-abc.airlock.localhost.evil",
                           "my-api.airlock.localhost", "70000-abc.airlock.localhost", "[::1]:80"}) {
    EXPECT_EQ(route("/sandboxes", {{"Host", host}}), Destination{}) << host;
  }
}

TEST(Routing, MatchesWholeSegments) {
  EXPECT_THAT(match_path("/a/{}/c", {"a", "b/x", "c"}).value(), ElementsAre("b/x"));
  EXPECT_FALSE(match_path("/a/{}", {"a"}));
  EXPECT_FALSE(match_path("/a/{}", {"a", "b", "c"}));
  EXPECT_TRUE(match_path("/a/*", {"a"}));
  EXPECT_FALSE(match_path("/a/*", {"ab"}));
}

TEST(Json, CountsValuesAndNotTheCommasOfStrings) {
  std::string many;
  for (size_t i = 0; i < max_json_values; ++i) many += "0,";
  EXPECT_THAT(parse_message(R"({"a":[)" + many + "0]}"), FailsWith(Code::too_large, "values"));
  EXPECT_TRUE(parse_message(R"({"a":"\")" + many + R"("})"));
}

Result<control::CreateSandbox> create(const std::string& members) {
  return parse_create_options(object(R"({"templateID":"base",)" + members + "}"), {.timeout = 15s});
}

TEST(CreateOptions, AcceptsWhatSdksSendUnasked) {
  const auto options = must(create(R"("autoPause":false,"autoResume":{"enabled":false},"mcp":null,
      "network":{"allowOut":[]},"volumeMounts":[],"iam":{"tokens":{}},"metadata":{},"secure":true,
      "allow_internet_access":true,"pausedRetentionSeconds":null,"timeout":null,"novel":1)"));
  EXPECT_EQ(options.timeout, 15s);
}

TEST(CreateOptions, ReadsTheLifecycle) {
  const auto sandbox = must(create(R"("autoPause":true,"autoPauseMemory":false,
      "pausedRetentionSeconds":3600,"durability":"none")"));
  EXPECT_EQ(sandbox.pause_on_timeout, Contents::disk);
  EXPECT_EQ(sandbox.paused_retention, 1h);
  EXPECT_EQ(sandbox.durable, false);
  EXPECT_THAT(create(R"("autoPause":true,"autoPauseMemory":false,"autoResume":{"enabled":true})"),
              Names("autoPauseMemory"));
}

TEST(CreateOptions, RefusesByNameWhatIsNotBuilt) {
  for (const auto& [name, value] : std::vector<std::pair<std::string, std::string>>{
           {"volumeMounts", R"([{"name":"a","path":"/a"}])"},
           {"mcp", R"({"server":{}})"},
           {"iam", R"({"tokens":{"a":{"audience":"b"}}})"}}) {
    EXPECT_THAT(create(fmt::format(R"("{}":{})", name, value)),
                FailsWith(Code::invalid_argument, name + " is not supported"));
  }
  EXPECT_THAT(check_size({.memory_mib = 4096}, {2, 1024, 0}), Names("memoryMB"));
  EXPECT_TRUE(check_size({2, 1024}, {2, 1024, 0}));
}

TEST(CreateOptions, NamesTheFieldThatIsWrong) {
  EXPECT_THAT(create(R"("timeout":-1)"), Names("timeout"));
  EXPECT_THAT(create(R"("metadata":{"a":1})"), Names("metadata.a"));
  EXPECT_THAT(create(R"("envVars":{"A=B":"c"})"), Names("envVars"));
  EXPECT_THAT(create(R"("secure":"yes")"), Names("secure"));
  EXPECT_THAT(parse_create_options({}, {}), Names("templateID"));
}

TEST(ListOptions, DecodesMetadataAsOftenAsSdksEncodeIt) {
  EXPECT_THAT(must(parse_list_options(query("metadata=k%252520y%3Da%252526b%26x%3D1")))
                  .list.filter.metadata,
              ElementsAre(Pair("k y", "a&b"), Pair("x", "1")));
  EXPECT_EQ(must(parse_list_options(query("state=paused"))).list.filter.state,
            SandboxState::paused);
  EXPECT_FALSE(must(parse_list_options(query("state=paused,running"))).list.filter.state);
  EXPECT_THAT(parse_list_options(query("limit=0")), Names("limit"));
  EXPECT_THAT(parse_list_options(query("state=dead")), Names("state"));
}

TEST(Logs, MergesByTimeAndSelects) {
  pb::Log log;
  auto& line = *log.add_lines();
  line.set_unix_ms(20);
  line.set_warning(true);
  line.set_message("a\x1b[2J");
  const auto all = merge_logs({{from_unix_ms(10), "created"}, {from_unix_ms(30), "ended"}}, log);
  const auto messages = [&](std::string_view text) {
    std::vector<std::string> kept;
    for (const auto& entry : select_logs(all, must(parse_log_query(query(text), "cursor")))) {
      kept.push_back(entry.message);
    }
    return kept;
  };
  EXPECT_THAT(messages(""), ElementsAre("created", "a\\x1b[2J", "ended"));
  EXPECT_THAT(messages("cursor=21"), ElementsAre("ended"));
  EXPECT_THAT(messages("direction=backward&limit=1"), ElementsAre("ended"));
  EXPECT_THAT(messages("direction=backward&cursor=10"), ElementsAre("created"));
  EXPECT_THAT(messages("level=warn"), ElementsAre("a\\x1b[2J"));
  EXPECT_THAT(messages("search=eat"), ElementsAre("created"));
}

TEST(StartRequest, OpensStdinUnlessToldNotTo) {
  EXPECT_TRUE(must(parse_start(object(R"({"process":{"cmd":"a"}})"), "")).open_stdin());
  EXPECT_FALSE(
      must(parse_start(object(R"({"process":{"cmd":"a"},"stdin":false})"), "")).open_stdin());
}

TEST(StartRequest, NamesTheFieldThatIsWrong) {
  const auto start = [](const std::string& members) {
    return parse_start(object(R"({"process":{"cmd":"a",)" + members + "}}"), "");
  };
  EXPECT_THAT(start(R"("args":["b","c\u0000"])"), Names("process.args[1]"));
  EXPECT_THAT(start(R"("args":[1])"), Names("process.args"));
  EXPECT_THAT(start(R"("cwd":"\u0000")"), Names("process.cwd"));
  EXPECT_THAT(start(R"("envs":{"A=":""})"), Names("envs"));
  EXPECT_TRUE(start(R"("args":[")" + std::string(max_argument_bytes, 'x') + "\"]"));
  EXPECT_THAT(start(R"("args":["x)" + std::string(max_argument_bytes, 'x') + "\"]"),
              Names("process.args[0] is longer"));
  EXPECT_THAT(parse_start({}, ""), Names("process.cmd"));
}

TEST(ProcessRequests, NeedOneSelectorAndOneKindOfInput) {
  EXPECT_THAT(parse_selector({}), Names("process"));
  EXPECT_THAT(parse_selector(object(R"({"process":{"pid":-1}})")), Names("process.pid"));
  EXPECT_THAT(parse_input(object(R"({"input":{"stdin":"","pty":""}})")), Names("input"));
  EXPECT_THAT(parse_input(object(R"({"input":{"stdin":"*"}})")), Names("input.stdin"));
  EXPECT_EQ(must(parse_input(object(R"({"input":{"pty":"aGk="}})"))).bytes, "hi");
  EXPECT_EQ(must(parse_signal(object(R"({"process":{"tag":"t"},"signal":15})"))).signal(), SIGTERM);
  EXPECT_THAT(parse_signal(object(R"({"process":{"pid":2}})")), Names("signal"));
}

TEST(EndEvent, SaysHowTheCommandEnded) {
  pb::ProcessEnded ended;
  EXPECT_EQ(end_json(ended), object(R"({"exitCode":0,"exited":true,"status":"exit status 0"})"));
  ended.set_exit_code(3);
  EXPECT_EQ(end_json(ended).at("error"), "exit status 3");
  ended.set_signal(SIGKILL);
  EXPECT_EQ(end_json(ended), object(R"({"exitCode":-1,"exited":false,"status":"signal: killed",
                                        "error":"signal: killed"})"));
  EXPECT_EQ(exec_outcome(ended).at("exitCode"), 137);
  ended.set_out_of_memory(true);
  EXPECT_THAT(json::serialize(end_json(ended).at("error")), HasSubstr("out of memory"));
}

TEST(GuestJson, IsValidWhateverTheGuestSays) {
  pb::Entry entry;
  entry.set_path("/a/\xff\"");
  entry.set_type(pb::Entry::FOLDER);
  entry.set_mode(04750);
  entry.set_size(UINT64_MAX);
  entry.set_modified_unix_ms(INT64_MAX);
  EXPECT_EQ(object(json::serialize(entry_json(entry))), object(R"({
      "name":"\ufffd\"","path":"/a/\ufffd\"","type":"FILE_TYPE_DIRECTORY","mode":488,
      "size":"9223372036854775807","permissions":"drwxr-x---",
      "modifiedTime":"9999-01-01T00:00:00.000Z"})"));

  pb::Metrics::Sample sample;
  sample.set_cpu_used_percent(std::numeric_limits<float>::quiet_NaN());
  EXPECT_EQ(object(json::serialize(control_metric_json(sample))).at("cpuUsedPct"), 0.0);

  pb::ProcessEnded ended;
  ended.set_signal(INT32_MAX);
  EXPECT_EQ(end_json(ended).at("status"), "signal: 2147483647");
}

TEST(ExecOptions, TimesOutByDefaultUnlessItStreams) {
  const auto plain = must(parse_exec_options(object(R"({"command":"ls","stdin":"x"})")));
  EXPECT_THAT(plain.start.command().arguments(), ElementsAre("-l", "-c", "ls"));
  EXPECT_EQ(plain.start.timeout_ms(), 60'000U);
  EXPECT_TRUE(plain.start.end_at_exit() && plain.close_stdin);
  const auto streamed =
      must(parse_exec_options(object(R"({"argv":["ls"],"stream":true,"openStdin":true})")));
  EXPECT_EQ(streamed.start.timeout_ms(), 0U);
  EXPECT_TRUE(streamed.start.open_stdin() && !streamed.close_stdin);
}

TEST(ExecOptions, NamesTheFieldThatIsWrong) {
  const auto exec = [](std::string_view text) { return parse_exec_options(object(text)); };
  EXPECT_THAT(exec(R"({"cmd":"ls"})"), Names("cmd is not a known field"));
  EXPECT_THAT(exec("{}"), Names("command or argv"));
  EXPECT_THAT(exec(R"({"command":"a","argv":["b"]})"), Names("argv"));
  EXPECT_THAT(exec(R"({"argv":[]})"), Names("argv"));
  EXPECT_THAT(exec(R"({"command":"a","timeout":-1})"), Names("timeout"));
  EXPECT_THAT(exec(R"({"command":"a","openStdin":true})"), Names("openStdin"));
  EXPECT_THAT(exec(R"({"command":"a","stream":true,"terminal":{"x":1}})"), Names("terminal.x"));
}

TEST(Connect, WritesOutputAsItWritesAnyMessage) {
  EXPECT_EQ(
      output_frame("pty", std::string(300, '\xff')),
      message_frame(object(R"({"event":{"data":{"pty":")" + std::string(400, '/') + "\"}}}")));
  EXPECT_EQ(end_frame(), "\2\0\0\0\2{}"s);
}

TEST(Connect, RefusesOtherCodecsAndCompressionByName) {
  EXPECT_TRUE(check_codec(
      {{"Content-Type", "application/json; charset=utf-8"}, {"Content-Encoding", "identity"}},
      RpcKind::unary));
  EXPECT_THAT(check_codec({{"Content-Type", "application/proto"}}, RpcKind::unary),
              FailsWith(Code::unsupported, "application/proto"));
  EXPECT_THAT(
      check_codec({{"Content-Type", connect_stream_type}, {"Connect-Content-Encoding", "br"}},
                  RpcKind::streaming),
      FailsWith(Code::unsupported, "\"br\""));
}

TEST(Connect, ReadsTheUserAndTheTimesFromHeaders) {
  const auto options = must(parse_rpc_options({{"Authorization", "Basic cm9vdDo="},
                                               {"Connect-Timeout-Ms", "1500"},
                                               {"Keepalive-Ping-Interval", "50"}}));
  EXPECT_EQ(options.user, "root");
  EXPECT_EQ(options.timeout, 1500ms);
  EXPECT_EQ(options.keepalive, 50s);
  EXPECT_FALSE(must(parse_rpc_options({{"Connect-Timeout-Ms", "0"}})).timeout);
  EXPECT_THAT(parse_rpc_options({{"Connect-Timeout-Ms", "-1"}}), Names("Connect-Timeout-Ms"));
}

Task<Result<json::object>> only_frame(std::string bytes) {
  net::BytesReader body(bytes, 3);
  co_return co_await FrameReader(body, 100).only();
}

ASYNC_TEST(Connect, ReadsFramesHoweverTheyAreSplit) {
  const auto frame = message_frame({{"a", 1}});
  EXPECT_EQ(must(co_await only_frame(frame)).at("a"), 1);
  EXPECT_THAT(co_await only_frame(frame + frame), Names("exactly one"));
  EXPECT_THAT(co_await only_frame(frame.substr(0, 8)), Names("ends within"));
  EXPECT_THAT(co_await only_frame("{}"), Names("Connect frames"));
  EXPECT_THAT(co_await only_frame("\0\xff\xff\xff\xff"s), FailsWith(Code::too_large, "100 bytes"));
  EXPECT_THAT(co_await only_frame("\1\0\0\0\0"s), FailsWith(Code::unsupported, "compression"));
}

FileSignature signature(std::string method, const std::string& parameters) {
  // printf 'a.txt:read:root:token:100' | openssl dgst -sha256 -binary | base64
  const auto target =
      "/files?signature=v1_qm6DL/m/8C8pNSKndsnof7RkCTWFg/a3Dyn3yZViRzU&" + parameters;
  return must(FileSignature::of(must(net::RequestHead::parse(std::move(method), target)))).value();
}

TEST(Signature, CoversThePathTheOperationTheUserAndTheExpiry) {
  const auto* signed_for = "path=a.txt&username=root&signature_expiration=100";
  EXPECT_TRUE(signature("GET", signed_for).is_made_with("token"));
  EXPECT_FALSE(signature("GET", signed_for).is_made_with("other"));
  EXPECT_FALSE(signature("POST", signed_for).is_made_with("token"));
  for (const auto* changed : {"path=b.txt&username=root&signature_expiration=100",
                              "path=a.txt&signature_expiration=100", "path=a.txt&username=root"}) {
    EXPECT_FALSE(signature("GET", changed).is_made_with("token")) << changed;
  }
  EXPECT_FALSE(signature("GET", signed_for).has_expired(from_unix_ms(100'999)));
  EXPECT_TRUE(signature("GET", signed_for).has_expired(from_unix_ms(101'000)));
}

TEST(Signature, OpensNoOtherRoute) {
  EXPECT_FALSE(must(FileSignature::of(must(net::RequestHead::parse("GET", "/envs?signature=x")))));
}

TEST(Range, ResolvesOneRangeAndPassesOverTheRest) {
  EXPECT_EQ(parse_range("bytes=2-4", 10), (ByteRange{2, 3}));
  EXPECT_EQ(parse_range("bytes=2-", 10), (ByteRange{2, 8}));
  EXPECT_EQ(parse_range("bytes=2-99", 10), (ByteRange{2, 8}));
  EXPECT_EQ(parse_range("bytes=-3", 10), (ByteRange{7, 3}));
  EXPECT_EQ(parse_range("bytes=-99", 10), (ByteRange{0, 10}));
  EXPECT_EQ(parse_range("bytes=10-", 10).value().length, 0U);
  for (const auto* other : {"bytes=1-2,4-5", "bytes=4-2", "bytes=-", "bytes=a-", "lines=1-2"}) {
    EXPECT_FALSE(parse_range(other, 10)) << other;
  }
}

TEST(FileMetadata, IsBoundedPrintableText) {
  EXPECT_THAT(must(parse_file_metadata({{"X-Metadata-Key", "V"}, {"Host", "h"}})),
              ElementsAre(Pair("key", "V")));
  EXPECT_THAT(parse_file_metadata({{"X-Metadata-k", "\xc3\xa9"}}), Names("X-Metadata-k"));
  EXPECT_THAT(parse_file_metadata({{"X-Metadata-k", std::string(4096, 'v')}}), Names("4096"));
}

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

Task<Result<NamedFiles>> read_form(std::string form, size_t step,
                                   MultipartReader::Files count = MultipartReader::Files::many) {
  net::BytesReader body(form, step);
  MultipartReader reader(body, "B", count);
  NamedFiles files;
  while (true) {
    CO_TRY_LET(name, co_await reader.next_file());
    if (!name) co_return files;
    CO_TRY_LET(contents, co_await reader.read_all(MiB));
    files.emplace_back(*name, contents);
  }
}

std::string part(std::string_view parameters, std::string_view contents) {
  return fmt::format("--B\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", parameters,
                     contents);
}

ASYNC_TEST(Multipart, GivesTheSameFilesHoweverTheBodyIsSplit) {
  const auto tricky = "\r\n--\r\n-B\r\n--Bx\0\r"s;
  const auto form = "preamble\r\n" + part(R"(name="file"; filename="d/a;name=\\%22%41")", tricky) +
                    part(R"(filename="x"; name="other")", "skipped") + part("name=file", "") +
                    "--B--\r\nepilogue";
  for (size_t step = 1; step <= form.size(); ++step) {
    EXPECT_THAT(must(co_await read_form(form, step)),
                ElementsAre(Pair("d/a;name=\\\"%41", tricky), Pair("", "")));
  }
}

ASYNC_TEST(Multipart, ReadsNamesAsEachSdkEscapesThem) {
  const auto form = part(R"(name="file"; filename="python%09tab")", "") +
                    part(R"(name="file"; filename="javascript\")", "") +
                    part(R"(name="file"; filename="go\"quote")", "") + "--B--";
  EXPECT_THAT(
      must(co_await read_form(form, 7)),
      ElementsAre(Pair("python\ttab", ""), Pair("javascript\\", ""), Pair("go\"quote", "")));
}

ASYNC_TEST(Multipart, NeverTakesACutBodyForAWholeOne) {
  const auto form = part("name=file", "contents") + "--B--";
  for (size_t length = 0; length < form.size(); ++length) {
    EXPECT_THAT(co_await read_form(form.substr(0, length), 7), Names("ends before"));
  }
}

ASYNC_TEST(Multipart, BoundsWhatIsNotAFile) {
  EXPECT_THAT(co_await read_form(part("name=x", std::string(2 * MiB, 'x')), 64 * KiB),
              FailsWith(Code::too_large, "outside parts"));
  EXPECT_THAT(co_await read_form(part(std::string(MiB, 'x'), ""), 64 * KiB),
              FailsWith(Code::too_large, "headers"));
  const auto two = part("name=file", "1") + part("name=file", "2") + "--B--";
  EXPECT_THAT(co_await read_form(two, 5, MultipartReader::Files::one), Names("several"));
}

std::string gzip(std::string bytes) {
  z_stream zlib{};
  deflateInit2(&zlib, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&zlib, bytes.size()), '\0');
  zlib.next_in = reinterpret_cast<Bytef*>(bytes.data());
  zlib.avail_in = static_cast<uInt>(bytes.size());
  zlib.next_out = reinterpret_cast<Bytef*>(packed.data());
  zlib.avail_out = static_cast<uInt>(packed.size());
  deflate(&zlib, Z_FINISH);
  packed.resize(zlib.total_out);
  deflateEnd(&zlib);
  return packed;
}

Task<Result<std::string>> gunzip(std::string packed, size_t step) {
  net::BytesReader body(packed, step);
  GzipReader reader(body);
  co_return co_await reader.read_all(16 * MiB);
}

ASYNC_TEST(Gzip, UnpacksEveryMember) {
  const std::string large(16 * piece_bytes, 'x');
  for (const size_t step : {1, 100, 100'000}) {
    EXPECT_TRUE(must(co_await gunzip(gzip(large) + gzip("") + gzip("y"), step)) == large + "y");
  }
}

ASYNC_TEST(Gzip, RefusesABodyThatIsCutOrDamaged) {
  auto packed = gzip("contents");
  EXPECT_THAT(co_await gunzip(packed.substr(0, packed.size() - 1), 5), Names("cut short"));
  packed[packed.size() - 5] ^= 1;
  EXPECT_THAT(co_await gunzip(packed, 5), Names("not valid gzip"));
}

}  // namespace
}  // namespace airlock::api
