#include "cli/client/remote.h"

#include <array>
#include <boost/json/parse.hpp>
#include <csignal>
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"
#include "cli/client/output.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr size_t max_reply_bytes = 256 * MiB;
constexpr size_t max_error_bytes = 1 * MiB;
constexpr Duration pause_before_asking_again = 1s;
constexpr const char* too_slow = "the server did not answer in time";

// A .env file from Windows leaves a CR at the end.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value == nullptr ? "" : value));
}

// A server names the field that it refuses, and the user typed a flag.
std::string in_terms_of_flags(std::string message) {
  constexpr auto flags = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"allowOut", "--allow"},
      {"basicUser", "--basic-user"},
      {"count", "-n"},
      {"cpuCount", "--cpus"},
      {"denyOut", "--deny"},
      {"diskSizeMB", "--disk, in MiB,"},
      {"expiresAt", "--expires"},
      {"hosts", "--host"},
      {"limit", "-n"},
      {"maxCpuCount", "--max-cpus"},
      {"maxMemoryMB", "--max-memory, in MiB,"},
      {"memoryMB", "--memory, in MiB,"},
      {"methods", "--method"},
      {"network.allowOut", "--allow"},
      {"network.denyOut", "--deny"},
      {"paths", "--path"},
      {"rateLimits", "--rate"},
      {"readyTimeout", "--ready-timeout, in seconds,"},
      {"storageMB", "--storage, in MiB,"},
      {"timeout", "--timeout, in seconds,"},
  });
  const std::string first_word = message.substr(0, message.find(' '));
  for (const auto& [field, flag] : flags) {
    if (field == first_word) message.replace(0, field.size(), flag);
  }
  return message;
}

std::string how_to_start(const Layout& layout) {
  return fmt::format("start one with `sudo airlock serve --data-dir {}`", shell_quote(layout.root));
}

// Keys must not go to whatever has since taken a dead server's port.
bool server_has_ended(const Layout& layout) {
  const auto pid = parse_integer<pid_t>(trim(read_file(layout.server_lock()).value_or("")));
  return pid && *pid > 0 && kill(*pid, 0) != 0 && errno == ESRCH;
}

Result<Remote> from_environment(const char* key_variable) {
  auto client = net::Client::for_url(variable("E2B_API_URL"));
  if (!client) return wrap(client.error(), "E2B_API_URL");
  return Remote(std::move(*client), {{"X-API-KEY", variable(key_variable)}},
                fmt::format("see that the server at E2B_API_URL is running, or unset {} to use "
                            "the data directory's",
                            key_variable));
}

Result<Remote> from_data_directory(const Layout& layout, std::string Access::* key) {
  TRY_LET(access, read_access(layout));
  TRY_LET(client, net::Client::for_url(access.url));
  return Remote(std::move(client), {{"X-API-KEY", access.*key}},
                "if no server is running, " + how_to_start(layout));
}

Code code_of(int status) {
  switch (status) {
    case 400: return Code::invalid_argument;
    case 401: return Code::unauthenticated;
    case 403: return Code::forbidden;
    case 404: return Code::not_found;
    case 409: return Code::conflict;
    case 413: return Code::too_large;
    case 429: return Code::exhausted;
    case 501: return Code::unsupported;
    case 502: return Code::gone;
    case 503: return Code::unavailable;
    case 504: return Code::timeout;
    case 507: return Code::no_space;
    default: return Code::internal;
  }
}

bool is_preparing(const net::Response& response) {
  return response.status == 503 && text_of(parse_reply(response.body).value_or(json::value()),
                                           "error_code") == "template_preparing";
}

Task<Result<void>> expect_success(net::Call& call, const net::ResponseHead& head) {
  if (head.status / 100 == 2) co_return ok();
  const auto body = co_await with_deadline(call.read_all(max_error_bytes), call_deadline(), {});
  co_return Failure(error_of(head.status, body.value_or("")));
}

Task<Result<std::string>> whole_answer(net::Call& call) {
  CO_TRY_LET(head, co_await call.response());
  CO_TRY(co_await expect_success(call, head));
  co_return co_await call.read_all(max_reply_bytes);
}

// Ends only to give up. Why a write failed is for the server's answer to say.
Task<Result<void>> pour(net::BodyReader& source, net::Call& call, Pace pace) {
  const auto deadline = [pace] { return pace == Pace::steady ? call_deadline() : Deadline::max(); };
  while (true) {
    CO_TRY_LET(piece, co_await source.read());
    const auto sent =
        co_await with_deadline(piece.empty() ? call.end() : call.write(piece), deadline(), {});
    if (!sent && sent.error().code == Code::timeout) break;
    if (sent && !piece.empty()) continue;
    co_await sleep_until(deadline());
    break;
  }
  co_return fail(Code::timeout, "{}", too_slow);
}

}  // namespace

Result<Access> read_access(const Layout& layout) {
  const auto text = read_file(layout.access());
  if (!text && text.error().code == Code::forbidden) {
    return fail(Code::forbidden,
                "you may not read {}; use sudo, or join the airlock group and log in again",
                layout.root);
  }
  if (text ? server_has_ended(layout) : text.error().code == Code::not_found) {
    return fail(Code::unavailable, "no server is running in {}; {}", layout.root,
                how_to_start(layout));
  }
  auto access = text.and_then(parse_access);
  if (!access) return wrap(access.error(), "read {}", layout.access());
  return access;
}

Result<json::value> parse_reply(std::string_view body) {
  if (body.empty()) return json::value();
  boost::system::error_code error;
  auto value = json::parse(body, error);
  if (error) return fail(Code::protocol, "the server's reply is not JSON: {}", printable(body, 80));
  return value;
}

const json::value& part_of(const json::value& object, std::string_view field) {
  static const json::value nothing;
  const json::value* part = object.is_object() ? object.get_object().if_contains(field) : nullptr;
  return part != nullptr ? *part : nothing;
}

Result<json::array> as_list(json::value reply) {
  if (!reply.is_array()) return fail(Code::protocol, "the server's reply is not a list");
  return std::move(reply.get_array());
}

std::string text_of(const json::value& object, std::string_view field) {
  const json::value& value = part_of(object, field);
  if (value.is_null()) return "";
  return value.is_string() ? std::string(value.get_string()) : json::serialize(value);
}

Error error_of(int status, std::string_view body) {
  std::string message = text_of(parse_reply(body).value_or(json::value()), "message");
  if (status == 400) message = in_terms_of_flags(std::move(message));
  if (!message.empty()) return {code_of(status), printable(message)};
  return {code_of(status), fmt::format("the server answered {}: {}", status, printable(body, 200))};
}

Result<Remote> Remote::for_project(const Layout& layout) {
  if (!variable("E2B_API_URL").empty() && !variable("E2B_API_KEY").empty()) {
    return from_environment("E2B_API_KEY");
  }
  return from_data_directory(layout, &Access::api_key);
}

Result<Remote> Remote::for_admin(const Layout& layout) {
  if (variable("AIRLOCK_ADMIN_KEY").empty()) return from_data_directory(layout, &Access::admin_key);
  if (variable("E2B_API_URL").empty()) {
    return fail(Code::invalid_argument, "AIRLOCK_ADMIN_KEY is set, so E2B_API_URL must be too");
  }
  return from_environment("AIRLOCK_ADMIN_KEY");
}

Remote::Remote(net::Client client, net::Headers credentials, std::string advice)
    : client_(std::move(client)),
      credentials_(std::move(credentials)),
      advice_(std::move(advice)) {}

Remote Remote::with_credentials(net::Headers credentials) const {
  return {client_, std::move(credentials), advice_};
}

net::Request Remote::request(std::string method, std::string target,
                             const json::value& body) const {
  net::Request request{std::move(method), std::move(target), credentials_};
  if (!body.is_null()) {
    request.headers.add("Content-Type", "application/json");
    request.body = json::serialize(body);
  }
  return request;
}

Failure Remote::unreachable(const Error& cause) const {
  if (cause.code != Code::unavailable || advice_.empty()) return Failure(cause);
  return fail(cause.code, "{}; {}", cause.message, advice_);
}

Task<Result<net::Response>> Remote::fetch(net::Request request, Duration wait) {
  auto response =
      co_await client_.fetch(std::move(request), patient_deadline(wait), max_reply_bytes);
  if (!response) co_return unreachable(response.error());
  if (response->status / 100 != 2) co_return Failure(error_of(response->status, response->body));
  co_return response;
}

Task<Result<json::value>> Remote::call(std::string method, std::string target, json::value body,
                                       Duration wait) {
  CO_TRY_LET(response, co_await fetch(request(std::move(method), std::move(target), body), wait));
  co_return parse_reply(response.body);
}

Task<Result<json::value>> Remote::post_when_prepared(std::string target, json::value body) {
  const net::Request post = request("POST", std::move(target), body);
  const Deadline give_up = deadline_in(long_call_time);
  std::string progress;
  while (true) {
    const auto response = co_await client_.fetch(post, call_deadline(), max_reply_bytes);
    if (!response) co_return unreachable(response.error());
    if (response->status / 100 == 2) co_return parse_reply(response->body);
    const Error refusal = error_of(response->status, response->body);
    if (!is_preparing(*response)) co_return Failure(refusal);
    if (steady_now() >= give_up) co_return wrap(refusal, "gave up waiting for the template");
    if (std::exchange(progress, refusal.message) != refusal.message) tell(progress);
    co_await sleep_for(pause_before_asking_again);
  }
}

Task<Result<json::array>> Remote::list(std::string target) {
  json::array all;
  const char joint = target.find('?') == std::string::npos ? '?' : '&';
  for (std::string page = target;;) {
    CO_TRY_LET(response, co_await fetch(request("GET", page, {})));
    CO_TRY_LET(items, parse_reply(response.body).and_then(as_list));
    for (auto& item : items) all.push_back(std::move(item));

    const auto token = response.headers.get("X-Next-Token").value_or("");
    if (token.empty() || items.empty()) co_return all;
    page = fmt::format("{}{}nextToken={}", target, joint, net::percent_encode(token));
  }
}

Task<Result<std::unique_ptr<net::Call>>> Remote::stream(std::string method, std::string target,
                                                        json::value body) {
  auto call = co_await with_deadline(client_.send(request(method, target, body)), call_deadline(),
                                     too_slow);
  if (!call) co_return unreachable(call.error());
  const auto head = co_await with_deadline((*call)->response(), call_deadline(), too_slow);
  if (!head) co_return unreachable(head.error());
  CO_TRY(co_await expect_success(**call, *head));
  co_return call;
}

Task<Result<net::StreamPtr>> Remote::tunnel(std::string target) {
  auto asking = request("GET", std::move(target), {});
  asking.headers.add("Upgrade", "tcp");
  auto answer =
      co_await with_deadline(client_.upgrade(std::move(asking)), call_deadline(), too_slow);
  if (!answer) co_return unreachable(answer.error());
  if (const auto* refusal = std::get_if<net::Response>(&*answer))
    co_return Failure(error_of(refusal->status, refusal->body));
  co_return std::get<net::StreamPtr>(std::move(*answer));
}

Task<Result<std::string>> Remote::upload(std::string target, std::string content_type,
                                         net::BodyReader& source, Pace pace) {
  auto post = request("POST", std::move(target), {});
  post.headers.add("Content-Type", std::move(content_type));
  return send_body(std::move(post), std::nullopt, source, pace);
}

Task<Result<std::string>> Remote::put(std::string target, net::BodyReader& source) {
  return send_body(request("PUT", std::move(target), {}), source.stated_length(), source,
                   Pace::steady);
}

Task<Result<std::string>> Remote::send_body(net::Request head, std::optional<uint64_t> length,
                                            net::BodyReader& source, Pace pace) {
  const auto opened = co_await with_deadline(client_.open(head, length), call_deadline(), too_slow);
  if (!opened) co_return unreachable(opened.error());

  std::optional<Result<void>> given_up;
  auto answer =
      co_await unless(store(pour(source, **opened, pace), given_up), whole_answer(**opened));
  if (!answer) co_return Failure(given_up->error());
  co_return std::move(*answer);
}

}  // namespace airlock::cli
