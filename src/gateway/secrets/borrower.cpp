#include "gateway/secrets/borrower.h"

#include "gateway/limits.h"

namespace airlock::gateway {
namespace {

// In a task of its own, so that a guest that hangs up leaves no half of a line on the wire.
Task<void> send(std::shared_ptr<Wire> node, json::object message) {
  std::ignore = co_await node->send(std::move(message));
}

}  // namespace

Task<egress::SecretAnswer> Borrower::borrow(egress::SecretRequest request) {
  const Executor executor = co_await this_executor;
  const Deadline deadline = patient_deadline(borrowing_time);
  const auto unanswered = egress::secrets_unavailable("the server does not answer");
  while (!node_ || open_.size() >= max_open_loans) {
    if (!co_await changed_.wait_until(deadline)) co_return unanswered;
  }
  const auto slot = open_[++last_loan_] = std::make_shared<Slot::element_type>();
  json::object message = to_json(request);
  message["type"] = "borrow";
  message["loan"] = last_loan_;
  spawn(executor, send(node_, std::move(message)));
  while (!*slot && co_await changed_.wait_until(deadline)) continue;
  co_return std::move(*slot).value_or(unanswered);
}

void Borrower::connect(std::shared_ptr<Wire> node) {
  node_ = std::move(node);
  for (const auto& [loan, slot] : std::exchange(open_, {})) {
    *slot = egress::secrets_unavailable("the server is restarting");
  }
  changed_.notify_all();
}

Result<void> Borrower::take_answer(const json::object& message) {
  TRY_LET(answer, egress::parse_secret_answer(message));
  if (const auto asked = open_.extract(Fields(message).required_integer("loan"))) {
    *asked.mapped() = std::move(answer);
  }
  changed_.notify_all();
  return ok();
}

}  // namespace airlock::gateway
