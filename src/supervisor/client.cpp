#include "supervisor/client.h"

#include <unistd.h>

#include <climits>

#include "supervisor/pool_volume.h"

namespace airlock::supervisor {
namespace {

Request about(const VmId& vm, Operation operation, Door door = Door::control) {
  return {.operation = operation, .door = door, .vm = IdText(vm.str())};
}

}  // namespace

Task<Result<Client::Answer>> Client::exchange(Request request) {
  const auto turn = co_await turn_.lock();
  request.serial = ++serial_;
  CO_TRY(send_packet(socket_.get(), std::as_bytes(std::span(&request, 1)), {}));
  for (;;) {
    Reply reply;
    auto fds = receive_packet(socket_.get(), std::as_writable_bytes(std::span(&reply, 1)));
    if (!fds && fds.error().code != Code::exhausted) co_return Failure(fds.error());
    if (!fds) CO_TRY(co_await socket_.wait_readable());
    // Any other serial answers a caller that gave up.
    if (fds && reply.serial == request.serial) co_return Answer{reply, std::move(*fds)};
  }
}

Task<Result<Client::Answer>> Client::ask(Request request, size_t least_fds) {
  auto answer = co_await with_deadline(exchange(request), patient_deadline(60s), "no answer");
  if (!answer) co_return fail(Code::internal, "ask the supervisor: {}", answer.error().message);
  if (answer->reply.failure)
    co_return fail(*answer->reply.failure, "{}", answer->reply.text.view());
  if (answer->fds.size() < least_fds) co_return fail(Code::internal, "a descriptor was lost");
  co_return answer;
}

Task<Result<bool>> Client::greet() {
  CO_TRY_LET(answer, co_await ask({.operation = Operation::greet}));
  co_return answer.reply.cgroup_limits;
}

Task<Result<JailedProcess>> Client::ask_for_process(Request request) {
  CO_TRY_LET(answer, co_await ask(request, 2));
  co_return JailedProcess{std::move(answer.fds[0]), std::move(answer.fds[1])};
}

Task<Result<Fd>> Client::ask_for_descriptor(Request request) {
  CO_TRY_LET(answer, co_await ask(request, 1));
  co_return std::move(answer.fds[0]);
}

Task<Result<std::string>> Client::ask_until_ended(Request request) {
  const auto deadline = patient_deadline(30s);
  for (;;) {
    CO_TRY_LET(answer, co_await ask(request));
    if (answer.fds.empty()) co_return std::string(answer.reply.text.view());
    AsyncFd process(co_await this_executor, std::move(answer.fds[0]));
    CO_TRY(co_await with_deadline(process.wait_readable(), deadline,
                                  "a jailed process was killed but has not ended"));
  }
}

Task<Result<JailedProcess>> Client::launch(const Machine& machine, DiskRate rate) {
  return ask_for_process(launch_request(machine, rate));
}

Task<Result<JailedProcess>> Client::find(const VmId& vm) {
  return ask_for_process(about(vm, Operation::find));
}

Task<Result<Fd>> Client::connect(const VmId& vm, Door door) {
  return ask_for_descriptor(about(vm, Operation::connect, door));
}

Task<Result<ProcessMemory>> Client::open_memory(VmId vm) {
  CO_TRY_LET(answer, co_await ask(about(vm, Operation::open_memory), 3));
  auto& fds = answer.fds;
  co_return ProcessMemory{std::move(fds[0]), std::move(fds[1]), std::move(fds[2])};
}

Task<Result<std::string>> Client::remove(const VmId& vm) {
  return ask_until_ended(about(vm, Operation::remove));
}

Task<Result<JailedProcess>> Client::launch_gateway(VmId vm) {
  auto launched = co_await ask_for_process(about(vm, Operation::launch_gateway));
  if (launched || launched.error().code != Code::already_exists) co_return launched;
  CO_TRY(co_await remove_gateway(vm));
  co_return co_await ask_for_process(about(vm, Operation::launch_gateway));
}

Task<Result<JailedProcess>> Client::find_gateway(const VmId& vm) {
  return ask_for_process(about(vm, Operation::find_gateway));
}

Task<Result<Fd>> Client::connect_gateway(const VmId& vm) {
  return ask_for_descriptor(about(vm, Operation::connect_gateway));
}

Task<Result<std::string>> Client::remove_gateway(const VmId& vm) {
  return ask_until_ended(about(vm, Operation::remove_gateway));
}

Task<Result<Fd>> Client::install_image(const std::string& name) {
  return ask_for_descriptor({.operation = Operation::install_image, .image = IdText(name)});
}

Task<Result<void>> Client::grow_pool() {
  CO_TRY(co_await ask({.operation = Operation::grow_pool}));
  co_return ok();
}

Task<Result<void>> Client::wipe_pool() {
  CO_TRY_LET(pipe, co_await ask_for_descriptor({.operation = Operation::wipe_pool}));
  AsyncFd outcome(co_await this_executor, std::move(pipe));
  // It writes all of the pool's free space.
  CO_TRY(co_await with_deadline(outcome.wait_readable(), patient_deadline(6h),
                                "the wipe of the pool has not ended"));
  std::string said(PIPE_BUF, '\0');
  said.resize(std::max<ssize_t>(::read(outcome.get(), said.data(), said.size()), 0));
  if (said == wiped_mark) co_return ok();
  co_return fail(Code::internal, "wipe the pool: {}",
                 said.empty() ? "its process ended early" : said);
}

Task<Result<void>> Client::unmount_pool() {
  CO_TRY(co_await ask({.operation = Operation::unmount_pool}));
  co_return ok();
}

Task<Result<void>> Client::discard_runtime(RuntimeId runtime) {
  CO_TRY(co_await ask({.operation = Operation::discard_runtime, .runtime = IdText(runtime.str())}));
  co_return ok();
}

}  // namespace airlock::supervisor
