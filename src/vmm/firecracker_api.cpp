#include "vmm/firecracker_api.h"

#include <algorithm>

namespace airlock::vmm::firecracker {
namespace {

constexpr size_t max_answer_bytes = 16 * KiB;

Failure refusal(const Request& request, const net::Response& response) {
  std::string fault = response.body;
  if (const auto answer = parse_json_object(response.body)) {
    fault = Fields(*answer).string("fault_message").value_or(fault);
  }
  const bool disk_is_full = fault.find("No space left on device") != std::string::npos;
  return fail(disk_is_full ? Code::no_space : Code::internal, "Firecracker refused {} {} ({}): {}",
              request.method, request.path, response.status, printable(fault, 600));
}

}  // namespace

Task<Result<void>> Api::connect() {
  CO_TRY_LET(socket, co_await supervisor_->connect(vm_, supervisor::Door::control));
  connection_ = net::Client::over(std::move(socket));
  co_return ok();
}

Task<Result<void>> Api::await_socket() {
  for (Duration pause = 1ms;; pause = std::min<Duration>(pause * 5 / 4, 50ms)) {
    const auto connected = co_await connect();
    if (connected) co_return ok();
    const auto code = connected.error().code;
    if (code != Code::not_found && code != Code::unavailable) co_return connected;
    co_await sleep_for(pause);
  }
}

Task<Result<void>> Api::call(Request request, Duration patience) {
  if (!connection_) CO_TRY(co_await connect());
  auto connection = std::exchange(connection_, std::nullopt).value();
  net::Request http{
      .method = request.method, .target = request.path, .body = json::serialize(request.body)};
  http.headers.add("Content-Type", "application/json");
  const auto response =
      co_await connection.fetch(std::move(http), patient_deadline(patience), max_answer_bytes);
  if (!response) {
    co_return wrap(response.error(), "Firecracker did not answer {} {}", request.method,
                   request.path);
  }
  connection_ = std::move(connection);
  if (response->status / 100 != 2) co_return refusal(request, *response);
  co_return ok();
}

Task<Result<void>> connect_vsock(AsyncFd& socket, uint32_t port) {
  constexpr size_t longest_answer = std::string_view("OK 4294967295\n").size();
  const auto greeting = fmt::format("CONNECT {}\n", port);
  CO_TRY(co_await socket.write_all(greeting));
  // Byte by byte, since what follows the line is the guest's.
  std::string answer;
  while (!answer.ends_with('\n') && answer.size() < longest_answer) {
    char next = 0;
    CO_TRY_LET(size, co_await socket.read_some({&next, 1}));
    if (size == 0)
      co_return fail(Code::unavailable, "the guest does not listen on vsock port {}", port);
    answer += next;
  }
  if (!answer.starts_with("OK ") || !answer.ends_with('\n')) {
    co_return fail(Code::protocol, "Firecracker answered CONNECT with \"{}\"", printable(answer));
  }
  co_return ok();
}

}  // namespace airlock::vmm::firecracker
