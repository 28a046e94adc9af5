#include "supervisor/client.h"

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

Task<Result<JailedProcess>> Client::launch(Machine machine, DiskRate rate) {
  CO_TRY_LET(answer, co_await ask(launch_request(machine, rate), 2));
  co_return JailedProcess{std::move(answer.fds[0]), std::move(answer.fds[1])};
}

Task<Result<JailedProcess>> Client::find(VmId vm) {
  CO_TRY_LET(answer, co_await ask(about(vm, Operation::find), 2));
  co_return JailedProcess{std::move(answer.fds[0]), std::move(answer.fds[1])};
}

Task<Result<Fd>> Client::connect(VmId vm, Door door) {
  CO_TRY_LET(answer, co_await ask(about(vm, Operation::connect, door), 1));
  co_return std::move(answer.fds[0]);
}

Task<Result<ProcessMemory>> Client::open_memory(VmId vm) {
  CO_TRY_LET(answer, co_await ask(about(vm, Operation::open_memory), 3));
  auto& fds = answer.fds;
  co_return ProcessMemory{std::move(fds[0]), std::move(fds[1]), std::move(fds[2])};
}

Task<Result<std::string>> Client::remove(VmId vm) {
  const auto deadline = patient_deadline(30s);
  for (;;) {
    CO_TRY_LET(answer, co_await ask(about(vm, Operation::remove)));
    if (answer.fds.empty()) co_return std::string(answer.reply.text.view());
    AsyncFd process(co_await this_executor, std::move(answer.fds[0]));
    CO_TRY(co_await with_deadline(process.wait_readable(), deadline,
                                  "the VMM was killed but has not ended"));
  }
}

Task<Result<void>> Client::grow_pool() {
  CO_TRY(co_await ask({.operation = Operation::grow_pool}));
  co_return ok();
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
