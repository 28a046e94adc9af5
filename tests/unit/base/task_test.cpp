// The parts of base/ that run on the event loop.
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/async_fd.h"
#include "base/condition.h"
#include "base/on_exit.h"
#include "base/workers.h"
#include "support/async_test.h"

namespace airlock {
namespace {

using testing::ElementsAre;

Task<void> at_once() { co_return; }
Task<void> soon() { return sleep_for(1ms); }

Task<void> hang(bool& unwound) {
  const OnExit note([&] { unwound = true; });
  co_await sleep_until(Deadline::max());
  ADD_FAILURE() << "it went on after it was cancelled";
}

Task<void> throw_soon() {
  co_await soon();
  throw std::logic_error("thrown");
}

template <class T>
Task<Result<T>> give(Task<void> first, Result<T> result) {
  co_await std::move(first);
  co_return result;
}

template <class Function>
Task<void> then(Task<void> first, Function function) {
  co_await std::move(first);
  function();
}

template <class T>
Task<void> ignore(Task<T> task) {
  std::ignore = co_await std::move(task);
}

ASYNC_TEST(Race, UnwindsTheLoserBeforeItNamesTheWinner) {
  bool unwound = false;
  EXPECT_EQ(co_await race(soon(), hang(unwound)), Winner::first);
  EXPECT_TRUE(std::exchange(unwound, false));
  EXPECT_EQ(co_await race(hang(unwound), at_once()), Winner::second);
  EXPECT_TRUE(unwound);
}

ASYNC_TEST(Race, EndsWhenTheFirstNeverSuspends) {
  bool unwound = false;
  EXPECT_EQ(co_await race(at_once(), hang(unwound)), Winner::first);
}

ASYNC_TEST(Race, PassesOnAnExceptionWithoutWaitingForTheOther) {
  bool unwound = false;
  EXPECT_THROW(co_await race(hang(unwound), throw_soon()), std::logic_error);
  EXPECT_TRUE(unwound);
}

ASYNC_TEST(Race, CancelsEveryTaskBeneathIt) {
  std::array<bool, 3> unwound{};
  auto inner = ignore(race(hang(unwound[0]), hang(unwound[1])));
  co_await race(both(std::move(inner), hang(unwound[2])), soon());
  EXPECT_THAT(unwound, ElementsAre(true, true, true));
}

ASYNC_TEST(Both, WaitsForTheSlowerOne) {
  bool done = false;
  co_await both(at_once(), then(soon(), [&] { done = true; }));
  EXPECT_TRUE(done);
}

ASYNC_TEST(Both, PassesOnAnExceptionFromEitherAndCancelsTheOther) {
  bool unwound = false;
  EXPECT_THROW(co_await both(throw_soon(), hang(unwound)), std::logic_error);
  EXPECT_TRUE(unwound);
  EXPECT_THROW(co_await both(at_once(), throw_soon()), std::logic_error);
}

ASYNC_TEST(WithDeadline, GivesTheResultTheFailureOrATimeout) {
  const Deadline far = deadline_in(1h);
  EXPECT_EQ(must(co_await with_deadline(give<int>(soon(), 7), far, "late")), 7);
  EXPECT_THAT(co_await with_deadline(give<int>(soon(), fail(Code::gone, "own")), far, "late"),
              FailsWith(Code::gone, "own"));
  bool unwound = false;
  EXPECT_THAT(co_await with_deadline(give<int>(hang(unwound), 7), deadline_in(1ms), "late"),
              FailsWith(Code::timeout, "late"));
  EXPECT_TRUE(unwound);
  EXPECT_THROW(co_await with_deadline(give<int>(throw_soon(), 7), far, "late"), std::logic_error);
}

ASYNC_TEST(WithDeadline, DoesNotTakeItsOwnCancellationForATimeout) {
  bool unwound = false;
  auto limited = with_deadline(give<int>(hang(unwound), 7), deadline_in(1h), "late");
  EXPECT_EQ(co_await unless(soon(), std::move(limited)), std::nullopt);
}

ASYNC_TEST(Spawn, StartsOnlyOnceTheCallerHasSuspendedAndSurvivesAnException) {
  bool ran = false;
  spawn(co_await this_executor, throw_soon());
  spawn(co_await this_executor, then(at_once(), [&] { ran = true; }));
  EXPECT_FALSE(ran);
  co_await sleep_for(5ms);
  while (!ran) co_await soon();
}

ASYNC_TEST(Condition, WakesItsWaitersLaterAndInOrder) {
  Condition condition;
  std::vector<int> order;
  const auto note = [&](int n) { return then(condition.wait(), [&, n] { order.push_back(n); }); };
  co_await both(both(note(1), note(2)), then(soon(), [&] {
                  condition.notify_all();
                  order.push_back(0);
                }));
  EXPECT_THAT(order, ElementsAre(0, 1, 2));
}

ASYNC_TEST(Condition, TellsADeadlineFromANotification) {
  Condition condition;
  condition.notify_all();  // Is not remembered.
  EXPECT_FALSE(co_await condition.wait_until(deadline_in(1ms)));
  std::optional<bool> notified;
  co_await both(store(condition.wait_until(deadline_in(1h)), notified),
                then(soon(), [&] { condition.notify_all(); }));
  EXPECT_EQ(notified, true);
}

ASYNC_TEST(Condition, ForgetsACancelledWaiterAndMayGoBeforeOne) {
  auto condition = std::make_unique<Condition>();
  EXPECT_EQ(co_await unless(soon(), condition->wait_until(deadline_in(1h))), std::nullopt);
  condition->notify_all();
  EXPECT_EQ(co_await race(condition->wait(), then(soon(), [&] { condition.reset(); })),
            Winner::second);
}

Task<void> hold(Mutex& mutex, std::string& trace, char name) {
  const auto lock = co_await mutex.lock();
  trace += name;
  co_await soon();
  trace += name;
}

ASYNC_TEST(Mutex, LetsOneInAtATimeInOrder) {
  Mutex mutex;
  std::string trace;
  co_await both(both(hold(mutex, trace, 'a'), hold(mutex, trace, 'b')), hold(mutex, trace, 'c'));
  EXPECT_EQ(trace, "aabbcc");
}

Task<void> hold_for_ever(Mutex& mutex) {
  const auto lock = co_await mutex.lock();
  co_await sleep_until(Deadline::max());
}

ASYNC_TEST(Mutex, IsFreeAgainAfterItsHolderAndAWaiterAreCancelled) {
  Mutex mutex;
  std::string trace;
  co_await race(both(hold_for_ever(mutex), hold(mutex, trace, 'b')), soon());
  co_await hold(mutex, trace, 'c');
  EXPECT_EQ(trace, "cc");
}

ASYNC_TEST(Workers, RunAJobElsewhereAndComeBackWithItsResultOrException) {
  const auto loop = std::this_thread::get_id();
  EXPECT_NE(co_await offload([] { return std::this_thread::get_id(); }), loop);
  EXPECT_EQ(std::this_thread::get_id(), loop);
  EXPECT_THROW(co_await offload([] { throw std::logic_error("thrown"); }), std::logic_error);
}

ASYNC_TEST(Workers, KeepTheOrderOnOneThread) {
  Workers workers(1);
  std::string trace;
  const auto add = [&](char name) { return workers.run([&, name] { trace += name; }); };
  co_await both(both(add('a'), add('b')), add('c'));
  EXPECT_EQ(trace, "abc");
}

ASYNC_TEST(Workers, FinishAJobWhoseCallerIsCancelledAndKeepItsResult) {
  std::promise<void> go;
  auto job = offload([&] {
    go.get_future().wait();
    std::this_thread::sleep_for(10ms);
    return 7;
  });
  EXPECT_EQ(co_await unless(then(soon(), [&] { go.set_value(); }), std::move(job)), 7);
}

Task<void> leave_a_job_running(std::atomic<bool>& began, std::atomic<bool>& ended) {
  spawn(co_await this_executor, offload([&] {
          began = true;
          std::this_thread::sleep_for(50ms);
          ended = true;
        }));
  while (!began) co_await soon();
}

TEST(Workers, AreWaitedForByALoopThatEnds) {
  std::atomic<bool> began = false;
  std::atomic<bool> ended = false;
  run_loop(leave_a_job_running(began, ended));
  EXPECT_TRUE(ended);
}

std::pair<AsyncFd, AsyncFd> connected(const Executor& executor) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  return {AsyncFd(executor, Fd(ends[0])), AsyncFd(executor, Fd(ends[1]))};
}

Task<std::string> read_to_end(AsyncFd& from) {
  std::string all;
  std::array<char, 10'000> buffer;
  while (const size_t size = must(co_await from.read_some(buffer))) all.append(buffer.data(), size);
  co_return all;
}

ASYNC_TEST(AsyncFd, CarriesMoreThanTheKernelHoldsAndThenTheEnd) {
  auto [near, far] = connected(co_await this_executor);
  const std::string sent(3'000'000, 'x');
  std::optional<std::string> got;
  co_await both(then(ignore(near.write_all(sent)), [&] { near.close(); }),
                store(read_to_end(far), got));
  EXPECT_TRUE(got == sent);
  EXPECT_THAT(co_await far.write_all("x"), FailsWith(Code::unavailable, "pipe"));
}

ASYNC_TEST(AsyncFd, FailsPendingAndLaterCallsWhenItIsClosed) {
  auto [near, far] = connected(co_await this_executor);
  std::optional<Result<void>> waited;
  co_await both(store(near.wait_readable(), waited), then(soon(), [&] { near.close(); }));
  EXPECT_THAT(*waited, FailsWith(Code::unavailable, "closed"));
  EXPECT_THAT(co_await near.write_some("x"), FailsWith(Code::unavailable, "closed"));
}

ASYNC_TEST(AsyncFd, IsStillOfUseAfterACancelledRead) {
  auto [near, far] = connected(co_await this_executor);
  std::array<char, 8> buffer;
  EXPECT_EQ(co_await unless(soon(), near.read_some(buffer)), std::nullopt);
  must(co_await far.write_all("abc"));
  must(co_await near.wait_readable());
  must(co_await near.wait_readable());
  EXPECT_EQ(must(co_await near.read_some(buffer)), 3);
}

}  // namespace
}  // namespace airlock
