#include "vmm/qmp.h"

#include <array>

#include "base/random.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::vmm {

Task<Result<Qmp>> Qmp::greet(Fd socket) {
  Qmp qmp(AsyncFd(co_await this_executor, std::move(socket)));
  CO_TRY(co_await qmp.execute("qmp_capabilities"));
  co_return std::move(qmp);
}

Task<Result<json::object>> Qmp::read_message() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > 64 * KiB) co_return fail(Code::protocol, "QEMU's message is too long");
    std::array<char, 4 * KiB> buffer;
    CO_TRY_LET(count, co_await socket_.read_some(buffer));
    if (count == 0) co_return fail(Code::unavailable, "QEMU has hung up");
    unread_.append(buffer.data(), count);
  }
  const size_t end = unread_.find('\n');
  auto message = parse_json_object(std::string_view(unread_).substr(0, end));
  unread_.erase(0, end + 1);
  if (!message) co_return fail(Code::protocol, "QEMU's message: {}", message.error().message);
  co_return message;
}

Task<Result<void>> Qmp::execute(std::string command, json::object arguments) {
  // The id tells our answer from the greeting, from events, and from one to an earlier connection.
  const auto id = random_name(8);
  const auto request =
      json::serialize(json::object{{"execute", command}, {"arguments", arguments}, {"id", id}}) +
      "\n";
  CO_TRY(co_await socket_.write_all(request));
  for (;;) {
    CO_TRY_LET(message, co_await read_message());
    Fields fields(message);
    if (fields.string("id") != id) continue;
    if (!fields.has("error")) co_return ok();
    co_return fail(Code::internal, "QEMU refused {}: {}", command,
                   printable(fields.object("error").string("desc").value_or("")));
  }
}

}  // namespace airlock::vmm
