#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include <memory>
#include <string>
#include <vector>

#include "channel/call.h"
#include "channel/client.h"
#include "guest/agent.h"
#include "support/async_test.h"

namespace airlock::guest {

using Call = std::unique_ptr<channel::Stream>;

// All that a call answered.
struct Answers {
  std::vector<pb::Reply> replies;
  std::string bytes;  // Of a file, standard output or a terminal.
  std::string errors;
};

// The agent on this machine, behind a real channel: no init, no cgroups, and an activation that
// leaves the kernel alone.
class LocalGuest {
 public:
  static void run(Task<void> (*test)(LocalGuest&)) {
    umask(022);
    run_loop(fail_if_hung(set_up_and_run(test)));
  }

  std::string path(const std::string& name) const { return folder_ / name; }

  Task<Call> open(pb::Request request) {
    Call call = must(client_->open());
    must(co_await channel::send_request(*call, request));
    co_return call;
  }

  static Task<Result<Answers>> rest_of(channel::Stream& call) {
    Answers answers;
    for (;;) {
      CO_TRY_LET(next, co_await channel::receive(call));
      if (auto* reply = std::get_if<pb::Reply>(&next)) {
        answers.replies.push_back(std::move(*reply));
      } else if (const auto* frame = std::get_if<channel::Frame>(&next)) {
        const bool is_error = frame->kind == channel::FrameKind::standard_error;
        (is_error ? answers.errors : answers.bytes) += frame->payload;
      } else {
        co_return answers;
      }
    }
  }

  Task<Result<Answers>> ask(pb::Request request, std::string data = "") {
    const Call call = co_await open(std::move(request));
    // If the guest has refused already, the reply says why.
    if (!data.empty()) std::ignore = co_await call->send(channel::FrameKind::data, data);
    call->finish();
    co_return co_await rest_of(*call);
  }

  // The last reply of a call that must succeed.
  Task<pb::Reply> reply_to(pb::Request request, std::string data = "") {
    const Answers answers = must(co_await ask(std::move(request), std::move(data)));
    if (answers.replies.empty()) throw std::runtime_error("the guest gave no reply");
    co_return answers.replies.back();
  }

 private:
  static Task<Result<Fd>> only_once(std::shared_ptr<Fd> end) {
    if (!*end) co_await sleep_until(Deadline::max());
    co_return std::move(*end);
  }

  static Task<void> set_up_and_run(Task<void> (*test)(LocalGuest&)) {
    const auto executor = co_await this_executor;
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::runtime_error("cannot make a socket pair");
    }
    const auto host_end = std::make_shared<Fd>(ends[0]);
    const auto guest_end = std::make_shared<Fd>(ends[1]);
    LocalGuest guest;
    chmod(guest.folder_.path().c_str(), 0755);
    guest.client_ = channel::Client::start(executor, [host_end] { return only_once(host_end); });
    auto agent = make_agent(executor, {.activate = [](const pb::Activate&) { return ok(); }});
    auto serving = channel::serve([guest_end] { return only_once(guest_end); }, std::move(agent));
    co_await race(guest.activate_and_run(test), std::move(serving));
  }

  Task<void> activate_and_run(Task<void> (*test)(LocalGuest&)) {
    pb::Request request;
    request.mutable_activate()->mutable_identity()->set_default_folder(folder_.path());
    co_await reply_to(request);
    co_await test(*this);
  }

  TemporaryFolder folder_;
  std::unique_ptr<channel::Client> client_;
};

template <class Condition>
Task<void> eventually(Condition holds) {
  while (!holds()) co_await sleep_for(5ms);
}

inline void add_pair(google::protobuf::RepeatedPtrField<pb::Pair>* pairs, const std::string& name,
                     const std::string& value) {
  pb::Pair* pair = pairs->Add();
  pair->set_name(name);
  pair->set_value(value);
}

inline void put_file(const std::string& path, std::string_view bytes, mode_t mode = 0644) {
  must(replace_file(path, bytes, mode, Durability::survives_process));
}

// Bytes of every value, in which a piece that is lost or out of place shows.
inline std::string pattern(size_t size) {
  std::string bytes(size, '\0');
  for (size_t at = 0; at < size; ++at) bytes[at] = static_cast<char>(at * 7 + at / 251);
  return bytes;
}

}  // namespace airlock::guest

#define GUEST_TEST(suite, name)                                       \
  static Task<void> suite##_##name##_body(LocalGuest& guest);         \
  TEST(suite, name) {                                                 \
    if (geteuid() != 0) GTEST_SKIP() << "the agent must run as root"; \
    LocalGuest::run(suite##_##name##_body);                           \
  }                                                                   \
  static Task<void> suite##_##name##_body(LocalGuest& guest)
