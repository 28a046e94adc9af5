#include "api/monitoring/watched_exchange.h"

#include "base/json.h"
#include "base/log_record.h"
#include "base/metrics.h"

namespace airlock::api {
namespace {

constexpr auto id_header = "X-Request-Id";
constexpr int client_left = 499;  // As nginx has it.

metrics::Counter requests({"airlock_http_requests_total",
                           "Requests that were answered.",
                           {"method", "route", "code"}});
metrics::Histogram answer_times({"airlock_http_response_seconds",
                                 "Time from a request's head to its answer's.",
                                 {"method", "route"}});

std::string text_in(std::string_view body, std::string_view field) {
  const auto object = parse_json_object(body);
  return object ? Fields(*object).string(field).value_or("") : "";
}

}  // namespace

WatchedExchange::WatchedExchange(net::Exchange& inner, const Destination& destination)
    : inner_(inner),
      request_(inner.request()),
      subject_(subject_of(request_, destination)),
      id_(request_id_for(request_.headers)) {
  if (!is_preview()) request_.headers.set(id_header, id_);
}

void WatchedExchange::note_answer(int status, net::Headers& headers) {
  if (!is_preview()) headers.set(id_header, id_);
  if (status_ != 0) return;
  status_ = status;
  // A guest can answer a preview with any number.
  const auto code = is_preview() ? fmt::format("{}xx", status / 100) : std::to_string(status);
  requests.add({subject_.method, subject_.route, code});
  answer_times.observe({subject_.method, subject_.route}, steady_now() - began_);
}

Task<Result<void>> WatchedExchange::respond(net::Response response) {
  note_answer(response.status, response.headers);
  if (subject_.kind == Destination::Kind::control) {
    if (response.status >= 500) error_ = text_in(response.body, "message");
    // So that the log leads from a create to its sandbox's events.
    if (response.status == 201 && subject_.sandbox.empty() && log::format() == log::Format::json) {
      subject_.sandbox = text_in(response.body, "sandboxID");
    }
  }
  return inner_.respond(std::move(response));
}

Task<Result<void>> WatchedExchange::begin(net::ResponseHead head, std::optional<uint64_t> length) {
  note_answer(head.status, head.headers);
  return inner_.begin(std::move(head), length);
}

Task<Result<net::StreamPtr>> WatchedExchange::upgrade(net::Headers headers) {
  note_answer(101, headers);
  return inner_.upgrade(std::move(headers));
}

void WatchedExchange::abort() {
  if (error_.empty()) error_ = "the answer was cut off";
  inner_.abort();
}

void WatchedExchange::report() const {
  const bool is_our_fault = status_ == 500 && subject_.kind == Destination::Kind::control;
  const bool is_routine_probe = subject_.is_probe() && status_ == 200;
  if (!is_our_fault && (log::format() == log::Format::text || is_routine_probe)) return;

  const int status = status_ == 0 ? client_left : status_;
  auto message = fmt::format("{} {}: {}", subject_.method, subject_.route, status);
  if (is_our_fault) message += fmt::format(" for request {}: {}", id_, error_);
  log::write(
      {is_our_fault ? "error" : "info",
       message,
       {{"request_id", id_},
        {"method", std::string(subject_.method)},
        {"route", std::string(subject_.route)},
        {"status", int64_t{status}},
        {"duration_ms", std::chrono::duration<double, std::milli>(steady_now() - began_).count()},
        {"sandbox", subject_.sandbox},
        {"error", error_}}});
}

}  // namespace airlock::api
