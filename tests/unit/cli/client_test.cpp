#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/program.h"
#include "cli/client/copy.h"
#include "cli/client/exec_events.h"
#include "cli/client/listing.h"
#include "cli/client/local_folder.h"
#include "cli/client/output.h"
#include "net/bytes_reader.h"
#include "net/server.h"
#include "support/async_test.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

void put(const std::string& path, std::string_view bytes) {
  must(write_all(must(open_file(path, O_WRONLY | O_CREAT | O_TRUNC)).get(), bytes));
}

TEST(ShellQuote, GivesAShellTheSameText) {
  for (const std::string text :
       {"", "a b", "it's", "$(id) `id` \\ \" ;\n*", "~", "http://[::1]:1"}) {
    const auto script = "printf '<%s>' " + shell_quote(text);
    EXPECT_EQ(must(run_program({"/bin/sh", "-c", script}, patient_deadline(60s))),
              "<" + text + ">");
  }
}

TEST(Table, LinesUpColumnsAndDisarmsControls) {
  EXPECT_EQ(format_table({{"A", "B"}, {"é\x1b", "x\ny"}, {"c", ""}}),
            "A      B\n"
            "é\\x1b  x\\ny\n"
            "c\n");
}

TEST(Table, ShowsNoDateForWhatNeverHappened) {
  const json::value item =
      json::object{{"built", "2026-01-02T03:04:05.678Z"}, {"builtIn", to_rfc3339(WallTime())}};
  EXPECT_EQ(time_of(item, "built"), "2026-01-02T03:04:05Z");
  EXPECT_EQ(time_of(item, "builtIn"), "");
}

TEST(Variables, ANameAloneTakesOurValueOrIsLeftOut) {
  setenv("AIRLOCK_TEST_SET", "ours", 1);
  EXPECT_EQ(must(parse_variables({"A=1", "A=x=y", "B=", "AIRLOCK_TEST_SET", "AIRLOCK_TEST_UNSET"})),
            (json::object{{"A", "x=y"}, {"B", ""}, {"AIRLOCK_TEST_SET", "ours"}}));
  EXPECT_THAT(parse_variables({"=x"}), FailsWith(Code::invalid_argument, "NAME=value"));
  EXPECT_THAT(parse_variables({"A=\xff"}), FailsWith(Code::invalid_argument, "UTF-8"));
}

TEST(Location, IsInASandboxOnlyIfAnIdComesBeforeTheColon) {
  EXPECT_EQ(Location::parse("abc1:/a:b").sandbox, "abc1");
  EXPECT_EQ(Location::parse("abc1:/a:b").path, "/a:b");
  for (const auto* local : {"a", "./a:b", "/a:b", ":b", "a.txt:b"}) {
    EXPECT_EQ(Location::parse(local).sandbox, std::nullopt) << local;
  }
}

TEST(ServerError, KeepsItsMessageAsPlainText) {
  const Error error = error_of(404, R"({"code":404,"message":"no \u001b[2Jsuch"})");
  EXPECT_EQ(error.code, Code::not_found);
  EXPECT_EQ(error.message, "no \\x1b[2Jsuch");
  EXPECT_EQ(error_of(500, "<html>\n").message, "the server answered 500: <html>\\n");
}

TEST(Access, SaysWhenNoServerIsRunning) {
  const TemporaryFolder folder;
  const Layout layout{folder.path()};
  EXPECT_THAT(read_access(layout), FailsWith(Code::unavailable, "no server is running"));

  must(make_folder(layout.state(), 0700));
  put(layout.access(), serialize(Access{"http://127.0.0.1:1", "domain", "key", "admin"}));
  put(layout.server_lock(), std::to_string(getpid()));
  EXPECT_EQ(must(read_access(layout)).api_key, "key");
  put(layout.server_lock(), "2147483647\n");  // Above any pid.
  EXPECT_THAT(read_access(layout), FailsWith(Code::unavailable, "no server is running"));
}

ASYNC_TEST(ExecEvents, AreTheSameHoweverTheStreamIsCut) {
  for (const size_t size : {1, 7, 1000}) {
    net::BytesReader body(
        "{\"pid\":7}\n{}\n{\"stderr\":\"/wA=\"}\n{\"exitCode\":137,\"outOfMemory\":true}\n", size);
    ExecEvents events(body);
    EXPECT_EQ(std::get<Started>(must(co_await events.next())).pid, 7);
    const auto printed = std::get<Printed>(must(co_await events.next()));
    EXPECT_EQ(printed.fd, STDERR_FILENO);
    EXPECT_EQ(printed.bytes, std::string("\xff\0", 2));
    const auto exited = std::get<Exited>(must(co_await events.next()));
    EXPECT_EQ(exited.exit_code, 137);
    EXPECT_TRUE(exited.out_of_memory);
  }
}

ASYNC_TEST(ExecEvents, NeverTurnAFailureIntoASuccess) {
  net::BytesReader body(
      "{\"exitCode\":256}\n{\"error\":{\"code\":502,\"message\":\"ended\"}}\n{\"exitCode\":0", 100);
  ExecEvents events(body);
  EXPECT_EQ(std::get<Exited>(must(co_await events.next())).exit_code, 255);
  EXPECT_THAT(co_await events.next(), FailsWith(Code::gone, "ended"));
  EXPECT_THAT(co_await events.next(), FailsWith(Code::unavailable, "before the command ended"));
}

TEST(LocalFolder, TakesOnlyPlainNames) {
  const TemporaryFolder folder;
  must(make_folder(folder / "in", 0700));
  const auto in = must(LocalFolder::open(folder / "in"));
  for (const std::string& name :
       std::vector<std::string>{"", ".", "..", "../x", folder / "x", std::string("..\0x", 4)}) {
    const auto refused = FailsWith(Code::protocol, "not a file's name");
    EXPECT_THAT(in.enter(name, 0700), refused);
    EXPECT_THAT(must(in.draft(0600)).publish(name), refused);
    EXPECT_THAT(in.make_link(name, "x"), refused);
  }
  EXPECT_THAT(must(list_folder(folder.path())), ElementsAre("in"));
  EXPECT_THAT(must(list_folder(folder / "in")), IsEmpty());
}

TEST(LocalFolder, NeverWritesThroughALinkOrOverASpecialFile) {
  const TemporaryFolder outside;
  const TemporaryFolder inside;
  put(outside / "file", "kept");
  const auto folder = must(LocalFolder::open(inside.path()));
  must(folder.make_link("folder", outside.path()));
  must(folder.make_link("file", outside / "file"));
  mkfifo((inside / "fifo").c_str(), 0600);

  EXPECT_THAT(folder.enter("folder", 0700), FailsWith(Code::conflict, "in the way"));
  EXPECT_THAT(must(folder.draft(0600)).publish("fifo"), FailsWith(Code::conflict, "in the way"));
  auto draft = must(folder.draft(0600));
  must(write_all(draft.file().get(), "new"));
  must(draft.publish("file"));
  EXPECT_EQ(must(read_file(inside / "file")), "new");
  EXPECT_EQ(must(read_file(outside / "file")), "kept");
}

// A stand-in for the server and a guest that lies: each target has one fixed reply.
struct StandIn {
  using Replies = std::map<std::string, net::Response>;

  static Task<void> answer(const Replies& replies, net::Exchange& exchange) {
    const auto reply = replies.find(exchange.request().target);
    if (reply != replies.end()) {
      co_await exchange.respond(reply->second);
    } else {
      co_await exchange.begin({}, 100);
      co_await exchange.write("cut short");
    }
  }

  StandIn(const Executor& executor, Replies replies)
      : server(executor, std::move(listener.socket), std::bind_front(answer, std::move(replies))) {}

  net::Listener listener = must(net::listen_on("127.0.0.1:0"));
  net::Server server;
  Remote remote{must(net::Client::for_url("http://" + listener.address.str())), {}};
  GuestFiles guest{{"box", remote, remote}, ""};
};

StandIn::Replies folder_holding(std::string_view entry) {
  return {{"/filesystem.Filesystem/Stat",
           {.body = R"({"entry":{"name":"../up","path":"/d","type":"FILE_TYPE_DIRECTORY"}})"}},
          {"/filesystem.Filesystem/ListDir", {.body = fmt::format(R"({{"entries":[{}]}})", entry)}},
          {"/files?path=%2Fd%2Fa", {.body = "bytes"}},
          {"/files?path=%2Fd%2F..%2Fa", {.body = "bytes"}}};
}

ASYNC_TEST(CopyOut, UsesTheUsersNameAndDropsTheGuestsSpecialBits) {
  const TemporaryFolder folder;
  StandIn liar(co_await this_executor,
               folder_holding(R"({"name":"a","type":"FILE_TYPE_FILE","mode":4095})"));
  must(co_await copy_out(liar.guest, "/d", folder.path()));
  EXPECT_EQ(must(read_file(folder / "d/a")), "bytes");
  const auto mode = static_cast<mode_t>(std::filesystem::status(folder / "d/a").permissions());
  EXPECT_EQ(mode & 07122, 0100);
}

ASYNC_TEST(CopyOut, RefusesAListedNameThatLeavesTheFolder) {
  const TemporaryFolder folder;
  StandIn liar(co_await this_executor,
               folder_holding(R"({"name":"../a","type":"FILE_TYPE_FILE"})"));
  EXPECT_THAT(co_await copy_out(liar.guest, "/d", folder.path()),
              FailsWith(Code::protocol, "not a file's name"));
  EXPECT_THAT(must(list_folder(folder.path())), ElementsAre("d"));
}

ASYNC_TEST(CopyOut, StopsAtFoldersWithNoBottom) {
  const TemporaryFolder folder;
  StandIn liar(co_await this_executor,
               folder_holding(R"({"name":"a","type":"FILE_TYPE_DIRECTORY"})"));
  EXPECT_THAT(co_await copy_out(liar.guest, "/d", folder.path()),
              FailsWith(Code::too_large, "deep"));
}

ASYNC_TEST(CopyOut, LeavesTheOldFileIfTheNewOneIsCutShort) {
  const TemporaryFolder folder;
  put(folder / "b", "old");
  StandIn liar(co_await this_executor, folder_holding(R"({"name":"b","type":"FILE_TYPE_FILE"})"));
  EXPECT_THAT(co_await copy_out(liar.guest, "/d/.", folder.path()),
              FailsWith(Code::unavailable, "copy /d/b"));
  EXPECT_THAT(must(list_folder(folder.path())), ElementsAre("b"));
  EXPECT_EQ(must(read_file(folder / "b")), "old");
}

ASYNC_TEST(CopyOut, FollowsALinkAtTheDestinationOnlyIfASlashSaysSo) {
  const TemporaryFolder folder;
  const TemporaryFolder elsewhere;
  std::filesystem::create_symlink(elsewhere.path(), folder / "link");
  StandIn liar(co_await this_executor, folder_holding(""));
  EXPECT_THAT(co_await copy_out(liar.guest, "/d", folder / "link"),
              FailsWith(Code::conflict, "is a link"));
  EXPECT_THAT(must(list_folder(elsewhere.path())), IsEmpty());
  must(co_await copy_out(liar.guest, "/d", folder / "link/"));
  EXPECT_THAT(must(list_folder(elsewhere.path())), ElementsAre("d"));
}

ASYNC_TEST(Remote, FollowsAListingToItsLastPage) {
  StandIn paged(co_await this_executor, {{"/l?a=b", {200, {{"X-Next-Token", "t+1"}}, "[1,2]"}},
                                         {"/l?a=b&nextToken=t%2B1", {.body = "[3]"}}});
  EXPECT_EQ(json::serialize(must(co_await paged.remote.list("/l?a=b"))), "[1,2,3]");
}

}  // namespace
}  // namespace airlock::cli
