// The routes over HTTP, with the test as the guest: what a real guest will not do on demand.
#include "api/e2b/connect.h"
#include "api/limits.h"
#include "unit/api/rig.h"

namespace airlock::api {
namespace {

using channel::FrameKind;
using testing::EndsWith;
using testing::HasSubstr;
using Call = std::unique_ptr<net::Call>;

std::string frame(std::string_view text) { return message_frame(must(parse_json_object(text))); }

template <class Part>
Task<void> reply(channel::Stream& stream, Part* (pb::Reply::*part)()) {
  pb::Reply message;
  (message.*part)();
  must(co_await channel::send_reply(stream, message));
}

Task<void> refuse(channel::Stream& stream, Error error) {
  must(co_await channel::send_reply(stream, channel::failure_reply(error)));
  stream.finish();
}

Task<std::string> read_until(net::Call& call, std::string text) {
  std::string seen;
  while (seen.find(text) == std::string::npos) {
    const auto piece = must(co_await call.read());
    if (piece.empty()) throw std::runtime_error(fmt::format("no {} in: {}", text, seen));
    seen += piece;
  }
  co_return seen;
}

struct Command {
  Call client;
  Rig::GuestCall guest;
};

Task<Command> started(Rig& rig, net::Request request) {
  auto client = must(co_await rig.http->send(std::move(request)));
  auto guest = co_await rig.next_call();
  co_await reply(*guest.stream, &pb::Reply::mutable_started);
  EXPECT_EQ(must(co_await client->response()).status, 200);
  co_await read_until(*client, "pid");
  co_return Command{std::move(client), std::move(guest)};
}

net::Request start_request(const Rig& rig) {
  return rig.with_token("POST", "/process.Process/Start", connect_stream_type,
                        frame(R"({"process":{"cmd":"a"}})"));
}

net::Request exec_request(const Rig& rig, std::string body) {
  return rig.with_key("POST", "/airlock/v1/sandboxes/" + rig.id + "/exec", std::move(body));
}

// Sends output until the host stops taking it, and says how much it took.
Task<size_t> flood(channel::Stream& stream) {
  const std::string block(64 * KiB, 'x');
  size_t sent = 0;
  while (sent < GiB && co_await with_deadline(stream.send(FrameKind::standard_output, block),
                                              deadline_in(300ms), "stalled")) {
    sent += block.size();
  }
  co_return sent;
}

API_TEST(Keys, EachOpensOnlyItsOwnRoutes) {
  EXPECT_EQ(co_await rig.status_of({"GET", "/readyz"}), 200);
  EXPECT_EQ(co_await rig.status_of({"GET", "/v2/sandboxes"}), 401);
  EXPECT_EQ(co_await rig.status_of({"GET", "/v2/sandboxes", {{"X-API-KEY", rig.token}}}), 401);
  EXPECT_EQ(co_await rig.status_of(rig.with_key("GET", "/airlock/v1/projects")), 403);
  const net::Headers admin = {{"X-API-KEY", rig.keys.admin_key}};
  EXPECT_EQ(co_await rig.status_of({"GET", "/airlock/v1/projects", admin}), 200);
  EXPECT_EQ(co_await rig.status_of({"GET", "/sandboxes/" + rig.id, admin}), 403);
}

API_TEST(Keys, AnotherProjectsSandboxLooksMissing) {
  must(co_await rig.control->accounts().create_project("other", std::nullopt));
  rig.keys.api_key = must(co_await rig.control->accounts().create_key("other", "")).key;
  for (const auto* tail : {"", "/logs", "/metrics"}) {
    EXPECT_EQ(co_await rig.status_of(rig.with_key("GET", "/sandboxes/" + rig.id + tail)), 404);
  }
  EXPECT_EQ(co_await rig.status_of(exec_request(rig, R"({"command":"a"})")), 404);
}

API_TEST(Control, RefusesWhatIsNotBuiltWithAStatusThatIsNeitherRetriedNorMissing) {
  for (const auto* path : {"/volumes/a", "/templates/a/b/c", "/volumecontent/a/file"}) {
    EXPECT_EQ(co_await rig.status_of(rig.with_key("DELETE", path)), 501) << path;
  }
}

API_TEST(Control, ASnapshotIsDeletedByItsIdWhetherOrNotThatIsEscaped) {
  for (const auto* path :
       {"/templates/airlock%2Fmine%3Adefault", "/templates/airlock/mine:default"}) {
    const auto take =
        rig.with_key("POST", "/sandboxes/" + rig.id + "/snapshots", R"({"name":"mine"})");
    EXPECT_EQ(co_await rig.status_of(take), 201);
    EXPECT_EQ(co_await rig.status_of(rig.with_key("DELETE", path)), 204) << path;
    EXPECT_EQ(co_await rig.status_of(rig.with_key("DELETE", path)), 404) << path;
  }
}

API_TEST(Control, AFullNodeAsksForARetryAndAFullDiskDoesNot) {
  rig.node.start_failure = Error{Code::exhausted, "full"};
  auto response = co_await rig.fetch(rig.create_request());
  EXPECT_EQ(response.status, 429);
  EXPECT_TRUE(response.headers.get("Retry-After"));
  rig.node.start_failure = Error{Code::no_space, "full"};
  response = co_await rig.fetch(rig.create_request());
  EXPECT_EQ(response.status, 507);
  EXPECT_EQ(response.headers.get("Should-Retry"), "false");
}

API_TEST(Control, AnIdempotencyKeyStandsForOneRequest) {
  auto request = rig.create_request();
  request.headers.set("Idempotency-Key", "k");
  const auto first = co_await rig.fetch(request);
  EXPECT_EQ(first.status, 201);
  EXPECT_EQ((co_await rig.fetch(request)).body, first.body);
  request.body = R"({"templateID":"base","timeout":1})";
  EXPECT_THAT((co_await rig.fetch(request)).body, HasSubstr("idempotency_request_mismatch"));
}

API_TEST(Control, LogsOutliveTheSandbox) {
  co_await rig.kill();
  const auto logs = co_await rig.fetch(rig.with_key("GET", "/v2/sandboxes/" + rig.id + "/logs"));
  EXPECT_EQ(logs.status, 200);
  EXPECT_THAT(logs.body, HasSubstr("killed"));
}

API_TEST(Envd, WantsTheSandboxsOwnToken) {
  const auto other = must(parse_json_object((co_await rig.fetch(rig.create_request())).body));
  auto request = rig.with_token("GET", "/envs");
  request.headers.set("X-Access-Token", std::string(other.at("envdAccessToken").as_string()));
  EXPECT_EQ(co_await rig.status_of(request), 401);
  EXPECT_EQ(co_await rig.status_of({"GET", "/envs", {{"E2b-Sandbox-Id", rig.id}}}), 401);
  EXPECT_EQ(co_await rig.status_of({"GET", "/files?path=a&signature=v1_a"}), 401);
}

API_TEST(Envd, Answers502ForADeadSandboxHoweverItIsNamed) {
  const net::Headers preview = {{"Host", "80-" + rig.id + ".airlock.test"}};
  co_await rig.kill();
  EXPECT_EQ(co_await rig.status_of({"GET", "/", preview}), 502);
  EXPECT_EQ(co_await rig.status_of(start_request(rig)), 502);
  EXPECT_EQ(co_await rig.status_of({"GET", "/health", {{"X-Access-Token", rig.token}}}), 502);
  EXPECT_EQ(co_await rig.status_of({"GET", "/health", {{"E2b-Sandbox-Id", "no-id"}}}), 502);
}

API_TEST(Envd, AbortsAStreamWhenTheVmDiesAndHealthKnowsAlready) {
  const auto command = co_await started(rig, start_request(rig));
  rig.channel.client->close("its VM has crashed");
  EXPECT_FALSE(co_await command.client->read_all(MiB));
  EXPECT_EQ(co_await rig.status_of(rig.with_token("GET", "/health")), 502);
}

API_TEST(Envd, KeepsAQuietStreamAliveAndEndsItAtItsTimeout) {
  auto request = start_request(rig);
  request.headers.set("Keepalive-Ping-Interval", "1");
  request.headers.set("Connect-Timeout-Ms", "600000");
  const auto command = co_await started(rig, request);
  EXPECT_EQ(command.guest.request.start_process().timeout_ms(), 600'000U);
  co_await read_until(*command.client, R"({"event":{"keepalive":{}}})");
  pb::Reply ended;
  ended.mutable_ended()->set_timed_out(true);
  must(co_await channel::send_reply(*command.guest.stream, ended));
  EXPECT_THAT(must(co_await command.client->read_all(MiB)), HasSubstr("deadline_exceeded"));
}

API_TEST(Envd, DoesNotWaitForASilentGuestBeyondTheTimeout) {
  auto request = rig.with_token("POST", "/filesystem.Filesystem/Stat", "application/json", "{}");
  request.headers.set("Connect-Timeout-Ms", "50");
  EXPECT_EQ(co_await rig.status_of(request), 504);
}

API_TEST(Envd, AClientThatLeavesFreesItsStream) {
  auto command = co_await started(rig, start_request(rig));
  command.client.reset();
  co_await command.guest.stream->abandoned();
  EXPECT_FALSE(co_await command.guest.stream->send(FrameKind::standard_output, "x"));
}

API_TEST(Envd, AClientThatDoesNotReadHoldsUpTheGuestButNotTheEnd) {
  const auto command = co_await started(rig, start_request(rig));
  EXPECT_LT(co_await flood(*command.guest.stream), 32 * MiB);
  co_await rig.kill();
  const auto patience = patient_deadline(30s);
  co_await rig.server->stop(patience);
  EXPECT_LT(steady_now(), patience);
}

API_TEST(Envd, FailsACallThatWaitsForItsBodyWhenTheSandboxEnds) {
  const auto call = must(co_await rig.http->open(
      rig.with_token("POST", "/process.Process/StreamInput", connect_stream_type), std::nullopt));
  must(co_await call->write(frame(R"({"start":{"process":{"pid":1}}})")));
  co_await refuse(*(co_await rig.next_call()).stream, {Code::internal, "it has a terminal"});
  co_await rig.kill();
  EXPECT_EQ(must(co_await call->response()).status, 502);
}

API_TEST(Envd, AppliesStreamedInputAsItArrives) {
  const auto call = must(co_await rig.http->open(
      rig.with_token("POST", "/process.Process/StreamInput", connect_stream_type), std::nullopt));
  must(co_await call->write(frame(R"({"start":{"process":{"pid":1}}})")));
  co_await refuse(*(co_await rig.next_call()).stream, {Code::internal, "it has a terminal"});
  must(co_await call->write(frame(R"({"keepalive":{}})") +
                            frame(R"({"data":{"input":{"pty":"aGk="}}})")));
  const auto guest = co_await rig.next_call();
  EXPECT_TRUE(guest.request.write_input().to_terminal());
  co_await reply(*guest.stream, &pb::Reply::mutable_done);
  EXPECT_EQ(co_await channel::next_payload(*guest.stream), "hi");
  must(co_await call->end());
  EXPECT_FALSE(must(co_await guest.stream->receive()));
  co_await reply(*guest.stream, &pb::Reply::mutable_done);
  must(co_await call->response());
  EXPECT_EQ(must(co_await call->read_all(KiB)), frame("{}") + end_frame());
}

API_TEST(Envd, AbortsALongListingThatFailsHalfway) {
  const auto call = must(co_await rig.http->send(
      rig.with_token("POST", "/filesystem.Filesystem/ListDir", "application/json", "{}")));
  const auto guest = co_await rig.next_call();
  pb::Reply batch;
  for (int i = 0; i < 1000; ++i) batch.mutable_entries()->add_entries()->set_path("/a");
  must(co_await channel::send_reply(*guest.stream, batch));
  EXPECT_EQ(must(co_await call->response()).status, 200);
  co_await refuse(*guest.stream, {Code::internal, "the disk failed"});
  EXPECT_FALSE(co_await call->read_all(MiB));
}

API_TEST(Files, MeasuresAShortFileInsteadOfBelievingItsSize) {
  const auto call = must(co_await rig.http->send(rig.with_token("GET", "/files?path=a%0D%0Ab")));
  const auto guest = co_await rig.next_call();
  pb::Reply entry;
  entry.mutable_entry()->set_size(4096);
  must(co_await channel::send_reply(*guest.stream, entry));
  must(co_await guest.stream->send(FrameKind::data, "short"));
  guest.stream->finish();
  const auto head = must(co_await call->response());
  EXPECT_THAT(std::string(head.headers.get("Content-Disposition").value()), EndsWith("a%0D%0Ab"));
  EXPECT_EQ(call->stated_length(), 5U);
  EXPECT_EQ(must(co_await call->read_all(KiB)), "short");
}

API_TEST(Files, NeverFinishesAFileWhoseUploadWasCut) {
  auto call = must(co_await rig.http->open(rig.with_token("POST", "/files?path=a"), 100));
  must(co_await call->write("half"));
  const auto guest = co_await rig.next_call();
  EXPECT_EQ(co_await channel::next_payload(*guest.stream), "half");
  call.reset();
  EXPECT_FALSE(co_await guest.stream->receive());
}

API_TEST(Files, TellsOfAFullDiskWithoutWaitingForTheRestOfTheBody) {
  const auto call = must(co_await rig.http->open(rig.with_token("POST", "/files?path=a"), GiB));
  co_await refuse(*(co_await rig.next_call()).stream, {Code::no_space, "full"});
  EXPECT_EQ(must(co_await call->response()).status, 507);
}

API_TEST(Exec, CapsOutputAndReadsOnToTheEnd) {
  const auto call = must(co_await rig.http->send(exec_request(rig, R"({"command":"a"})")));
  const auto guest = co_await rig.next_call();
  co_await reply(*guest.stream, &pb::Reply::mutable_started);
  const std::string output(max_exec_output_bytes + MiB, 'x');
  must(co_await guest.stream->send(FrameKind::standard_output, output));
  must(co_await guest.stream->send(FrameKind::standard_error, "\xff"));
  co_await reply(*guest.stream, &pb::Reply::mutable_ended);
  must(co_await call->response());
  const auto outcome = must(parse_json_object(must(co_await call->read_all(16 * MiB))));
  EXPECT_EQ(outcome.at("stdout").as_string().size(), max_exec_output_bytes);
  EXPECT_EQ(outcome.at("stderr"), "\uFFFD");
  EXPECT_EQ(outcome.at("truncated"), true);
}

API_TEST(Exec, EndsWithTheCommandThoughItsInputWasNeverRead) {
  const auto command =
      co_await started(rig, exec_request(rig, R"({"command":"a","stdin":"b","stream":true})"));
  const auto input = co_await rig.next_call();
  EXPECT_TRUE(input.request.has_write_input());
  must(co_await command.guest.stream->send(FrameKind::standard_output, "hi"));
  co_await reply(*command.guest.stream, &pb::Reply::mutable_ended);
  EXPECT_EQ(must(co_await command.client->read_all(KiB)),
            "{\"stdout\":\"aGk=\"}\n{\"exitCode\":0,\"timedOut\":false,\"outOfMemory\":false}\n");
}

API_TEST(Exec, EndsAStreamWithAnErrorWhenTheSandboxDies) {
  const auto command = co_await started(rig, exec_request(rig, R"({"command":"a","stream":true})"));
  co_await rig.kill();
  EXPECT_THAT(must(co_await command.client->read_all(KiB)), HasSubstr(R"({"error":{"code":404)"));
}

}  // namespace
}  // namespace airlock::api
