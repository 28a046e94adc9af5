#include "base/text.h"
#include "guest/limits.h"
#include "local_guest.h"

namespace airlock::guest {
namespace {

using testing::HasSubstr;

pb::Request shell(const std::string& line) {
  pb::Request request;
  pb::Command* command = request.mutable_start_process()->mutable_command();
  command->set_program("sh");
  command->add_arguments("-c");
  command->add_arguments(line);
  return request;
}

pb::Request with_stdin(pb::Request request) {
  request.mutable_start_process()->set_open_stdin(true);
  return request;
}

pb::Request attach(uint32_t pid) {
  pb::Request request;
  request.mutable_attach_process()->set_pid(pid);
  return request;
}

pb::Request send_signal(uint32_t pid, int signal) {
  pb::Request request;
  request.mutable_signal_process()->mutable_process()->set_pid(pid);
  request.mutable_signal_process()->set_signal(signal);
  return request;
}

pb::Request input(uint32_t pid, bool to_terminal = false) {
  pb::Request request;
  request.mutable_write_input()->mutable_process()->set_pid(pid);
  request.mutable_write_input()->set_to_terminal(to_terminal);
  return request;
}

pb::Request close_stdin(uint32_t pid) {
  pb::Request request;
  request.mutable_close_stdin()->set_pid(pid);
  return request;
}

struct Running {
  Call call;
  uint32_t pid = 0;

  Task<Answers> finish() const { co_return must(co_await LocalGuest::rest_of(*call)); }

  // The command prints one, and then nothing more for now.
  Task<pid_t> read_pid() const {
    const auto frame = std::get<channel::Frame>(must(co_await channel::receive(*call)));
    co_return parse_integer<pid_t>(trim(frame.payload)).value();
  }
};

Task<Running> start(LocalGuest& guest, pb::Request request) {
  Call call = co_await guest.open(std::move(request));
  const auto reply = must(co_await channel::receive_reply(*call, pb::Reply::kStarted));
  co_return Running{std::move(call), reply.started().pid()};
}

const pb::ProcessEnded& ending_of(const Answers& answers) {
  EXPECT_TRUE(answers.replies.back().has_ended());
  return answers.replies.back().ended();
}

// An orphan is a zombie until this machine's init gets round to it.
bool is_alive(int64_t pid) {
  const auto status = read_file(fmt::format("/proc/{}/stat", pid));
  return status && status->find(") Z") == std::string::npos;
}

GUEST_TEST(Commands, OutputArrivesByteForByteWithTheEndLast) {
  const std::string bytes = pattern(3 * MiB);
  put_file(guest.path("in"), bytes);
  const auto answers = must(co_await guest.ask(shell("cat in; echo oops >&2; exit 137")));
  EXPECT_TRUE(answers.bytes == bytes);
  EXPECT_EQ(answers.errors, "oops\n");
  EXPECT_EQ(ending_of(answers).exit_code(), 137);
  EXPECT_FALSE(ending_of(answers).out_of_memory());
}

GUEST_TEST(Commands, StartInASessionOfTheirOwnWithNothingOfOurs) {
  const Fd inheritable(dup(STDERR_FILENO));
  const auto running =
      co_await start(guest, shell("cut -d' ' -f5,6 /proc/$$/stat; ls /proc/$$/fd; "
                                  "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"));
  EXPECT_EQ((co_await running.finish()).bytes,
            fmt::format("{0} {0}\n0\n1\n2\nSigBlk:\t{1:016}\nSigIgn:\t{1:016}\n", running.pid, 0));
}

GUEST_TEST(Commands, RunAsTheUserWhoCanReopenThePipes) {
  auto request = shell("id -un >/dev/stdout; id -G >/dev/stderr");
  request.mutable_start_process()->set_user("nobody");
  const auto answers = must(co_await guest.ask(request));
  EXPECT_EQ(answers.bytes, "nobody\n");
  EXPECT_EQ(answers.errors, "65534\n");
}

GUEST_TEST(Commands, TheRequestsVariablesBeatTheSandboxsWhichBeatTheUsers) {
  pb::Request activate;
  auto* variables = activate.mutable_activate()->mutable_identity()->mutable_environment();
  add_pair(variables, "HOME", "sandbox");
  add_pair(variables, "A", "sandbox");
  co_await guest.reply_to(activate);
  auto request = shell("echo $USER $HOME $A");
  add_pair(request.mutable_start_process()->mutable_command()->mutable_environment(), "A", "mine");
  EXPECT_EQ(must(co_await guest.ask(request)).bytes, "root sandbox mine\n");
}

GUEST_TEST(Commands, AStartThatCannotWorkNamesTheCause) {
  auto request = shell("true");
  pb::Command* command = request.mutable_start_process()->mutable_command();
  command->set_folder("/no/such/folder");
  EXPECT_THAT(co_await guest.ask(request), FailsWith(Code::invalid_argument, "/no/such/folder"));
  command->clear_folder();
  command->set_program("no-such-program");
  EXPECT_THAT(co_await guest.ask(request), FailsWith(Code::invalid_argument, "no-such-program"));
  add_pair(command->mutable_environment(), "A=B", "");
  EXPECT_THAT(co_await guest.ask(request), FailsWith(Code::invalid_argument, "A=B"));
  request.mutable_start_process()->set_user("stranger");
  EXPECT_THAT(co_await guest.ask(request), FailsWith(Code::unauthenticated, "'stranger'"));
  EXPECT_THAT(co_await guest.ask(shell(std::string("a\0b", 3))),
              FailsWith(Code::invalid_argument, "NUL"));
}

GUEST_TEST(Commands, InputLargerThanEveryBufferGetsThrough) {
  const std::string bytes = pattern(5 * MiB);
  const auto running = co_await start(guest, with_stdin(shell("cat >out")));
  EXPECT_THAT(co_await guest.ask(input(running.pid, true)), FailsWith(Code::internal, "terminal"));
  co_await guest.reply_to(input(running.pid), bytes);
  co_await guest.reply_to(close_stdin(running.pid));
  co_await running.finish();
  EXPECT_TRUE(must(read_file(guest.path("out"), 6 * MiB)) == bytes);
}

GUEST_TEST(Commands, ClosedStdinRefusesInputButCanBeClosedAgain) {
  const auto running = co_await start(guest, with_stdin(shell("exec sleep 300")));
  co_await guest.reply_to(close_stdin(running.pid));
  co_await guest.reply_to(close_stdin(running.pid));
  EXPECT_THAT(co_await guest.ask(input(running.pid), "x"), FailsWith(Code::internal, "not open"));
  co_await guest.reply_to(send_signal(running.pid, SIGKILL));
}

GUEST_TEST(Commands, ATerminalIsTheUsersAndCanBeResized) {
  auto request = shell("read line; stty size </dev/tty; echo got $line >/dev/stdout");
  request.mutable_start_process()->set_user("nobody");
  request.mutable_start_process()->mutable_terminal()->set_rows(24);
  const auto running = co_await start(guest, request);
  pb::Request resize;
  resize.mutable_resize_terminal()->mutable_process()->set_pid(running.pid);
  resize.mutable_resize_terminal()->mutable_size()->set_rows(50);
  resize.mutable_resize_terminal()->mutable_size()->set_columns(132);
  co_await guest.reply_to(resize);
  co_await guest.reply_to(input(running.pid, true), "hi\n");
  EXPECT_EQ((co_await running.finish()).bytes, "hi\r\n50 132\r\ngot hi\r\n");
}

GUEST_TEST(Commands, AKillEndsTheGroupAndIsAnsweredOnceTheLeaderIsReaped) {
  const auto running = co_await start(guest, shell("sleep 300 & echo $!; wait"));
  const pid_t child = co_await running.read_pid();
  co_await guest.reply_to(send_signal(running.pid, SIGKILL));
  EXPECT_NE(kill(static_cast<pid_t>(running.pid), 0), 0);
  EXPECT_EQ(ending_of(co_await running.finish()).signal(), SIGKILL);
  co_await eventually([&] { return !is_alive(child); });
  EXPECT_THAT(co_await guest.ask(send_signal(running.pid, SIGKILL)),
              FailsWith(Code::not_found, std::to_string(running.pid)));
}

GUEST_TEST(Commands, AKillEndsACommandWhoseEscapedChildHoldsThePipes) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    const auto running =
        co_await start(guest, shell("setsid sh -c 'echo $$; exec sleep 300' & wait"));
    const pid_t escaped = co_await running.read_pid();
    co_await guest.reply_to(send_signal(running.pid, signal));
    EXPECT_EQ(ending_of(co_await running.finish()).signal(), signal);
    EXPECT_TRUE(is_alive(escaped));
    kill(escaped, SIGKILL);
  }
}

GUEST_TEST(Commands, AKillReachesTheChildrenOfALeaderThatHasExited) {
  const auto running = co_await start(guest, shell("sleep 300 & echo $!"));
  const pid_t child = co_await running.read_pid();
  co_await eventually([&] { return !exists(fmt::format("/proc/{}", running.pid)); });
  co_await guest.reply_to(send_signal(running.pid, SIGKILL));
  EXPECT_EQ(ending_of(co_await running.finish()).exit_code(), 0);
  co_await eventually([&] { return !is_alive(child); });
}

GUEST_TEST(Commands, ATimeoutKillsEvenWithNobodyListening) {
  auto request = shell("sleep 300");
  request.mutable_start_process()->set_timeout_ms(100);
  const uint32_t pid = (co_await start(guest, request)).pid;
  co_await eventually([&] { return !is_alive(pid); });
  const auto ending = (co_await guest.reply_to(attach(pid))).ended();
  EXPECT_TRUE(ending.timed_out());
  EXPECT_EQ(ending.signal(), SIGKILL);
}

GUEST_TEST(Commands, TheEndWaitsForThePipesToClose) {
  const auto line = "(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; echo late) & echo early";
  EXPECT_EQ(must(co_await guest.ask(shell(line))).bytes, "early\nlate\n");
}

GUEST_TEST(Commands, AChildLeftBehindCanStillWriteAndOutlivesTheTimeout) {
  auto request = shell(
      "(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch survived) &"
      "echo done");
  request.mutable_start_process()->set_end_at_exit(true);
  request.mutable_start_process()->set_timeout_ms(2000);
  const auto answers = must(co_await guest.ask(request));
  EXPECT_EQ(answers.bytes, "done\n");
  EXPECT_FALSE(ending_of(answers).timed_out());

  request = shell("sleep 300");  // Once this has timed out, the first one's time has passed too.
  request.mutable_start_process()->set_timeout_ms(2000);
  co_await guest.reply_to(request);
  put_file(guest.path("go"), "");
  co_await eventually([&] { return exists(guest.path("survived")); });
}

GUEST_TEST(Commands, ADisconnectEndsNothingAndTheOutputIsDropped) {
  auto request = with_stdin(shell("head -c 20000000 /dev/zero >&2; touch wrote; cat"));
  request.mutable_start_process()->set_tag("job");
  const uint32_t pid = (co_await start(guest, request)).pid;
  co_await eventually([&] { return exists(guest.path("wrote")); });

  pb::Request list;
  list.mutable_list_processes();
  const auto listed = (co_await guest.reply_to(list)).process();
  EXPECT_EQ(listed.pid(), pid);
  EXPECT_EQ(listed.command().program(), "sh");

  pb::Request by_tag;
  by_tag.mutable_attach_process()->set_tag("job");
  const auto attached = co_await start(guest, by_tag);
  co_await guest.reply_to(input(pid), "again");
  co_await guest.reply_to(close_stdin(pid));
  EXPECT_EQ((co_await attached.finish()).bytes, "again");
  EXPECT_TRUE(must(co_await guest.ask(list)).replies.empty());
}

GUEST_TEST(Commands, ALoneListenerThatPausesHoldsTheCommandUpAndLosesNothing) {
  const auto running = co_await start(guest, shell("head -c 30000000 /dev/zero; touch wrote"));
  co_await sleep_for(max_listener_stall * 3 / 2);
  EXPECT_FALSE(exists(guest.path("wrote")));
  EXPECT_EQ((co_await running.finish()).bytes.size(), 30'000'000);
}

GUEST_TEST(Commands, ADeadListenerIsCutOffAndTheOtherGetsEverything) {
  const auto dead = co_await start(guest, with_stdin(shell("cat; head -c 30000000 /dev/zero")));
  const auto live = co_await start(guest, attach(dead.pid));
  co_await guest.reply_to(close_stdin(dead.pid));
  EXPECT_EQ((co_await live.finish()).bytes.size(), 30'000'000);
  EXPECT_THAT(co_await LocalGuest::rest_of(*dead.call),
              FailsWith(Code::exhausted, "missed output"));
}

GUEST_TEST(Agent, ANewHostNameClearsTheLogAndTheEndedCommands) {
  const uint32_t pid = must(co_await guest.ask(shell("exit 3"))).replies.front().started().pid();
  EXPECT_EQ((co_await guest.reply_to(attach(pid))).ended().exit_code(), 3);
  pb::Request get_log;
  get_log.mutable_get_log();
  const auto log = (co_await guest.reply_to(get_log)).log();
  EXPECT_THAT(log.lines(0).message(), HasSubstr("started: sh -c exit 3"));
  EXPECT_THAT(log.lines(1).message(), HasSubstr("exited with code 3"));

  pb::Request activate;
  activate.mutable_activate()->mutable_identity()->set_host_name("clone");
  co_await guest.reply_to(activate);
  EXPECT_THAT(co_await guest.ask(attach(pid)), FailsWith(Code::not_found, "not found"));
  EXPECT_EQ((co_await guest.reply_to(get_log)).log().lines_size(), 0);
}

GUEST_TEST(Agent, SamplesTheMachineOnceItHasAnIdentity) {
  pb::Request get_metrics;
  get_metrics.mutable_get_metrics()->set_with_history(true);
  EXPECT_EQ((co_await guest.reply_to(get_metrics)).metrics().samples_size(), 1);

  pb::Request activate;
  activate.mutable_activate()->mutable_identity()->set_host_name("clone");
  co_await guest.reply_to(activate);
  pb::Metrics metrics;
  while (metrics.samples_size() < 2) metrics = (co_await guest.reply_to(get_metrics)).metrics();
  const auto& sample = metrics.samples(0);
  EXPECT_EQ(sample.cpu_count(), sysconf(_SC_NPROCESSORS_ONLN));
  EXPECT_GT(sample.memory_used(), 0);
  EXPECT_LT(sample.memory_used(), sample.memory_total());
  EXPECT_GT(sample.disk_total(), 0);
}

GUEST_TEST(Agent, RefusesACallThatItDoesNotKnow) {
  EXPECT_THAT(co_await guest.ask(pb::Request()), FailsWith(Code::unsupported, "too old"));
}

}  // namespace
}  // namespace airlock::guest
